import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { after, test } from 'node:test'
import { Sandbox } from 'e2b'
import { eventually, fails, sh } from './rig.mjs'

const sandbox = await Sandbox.create({ timeoutMs: 600_000 })
after(() => sandbox.kill())
const { files } = sandbox

test('what is written is read back in every format', async () => {
  const data = new Uint8Array(randomBytes(3 << 20))
  assert.deepEqual(await files.write('a/b/data.bin', data.buffer), { name: 'data.bin', path: '/home/user/a/b/data.bin', type: 'file', metadata: undefined })
  const same = async (got) => assert.ok(Buffer.from(await new Response(got).arrayBuffer()).equals(data))
  for (const format of ['bytes', 'blob', 'stream']) await same(await files.read('~/a/b/data.bin', { format }))
  for (const options of [{ gzip: true }, { useOctetStream: true }]) {
    await files.write('other.bin', new Blob([data]), options)
    await same(await files.read('other.bin', { format: 'bytes', gzip: true }))
    await files.write('other.bin', '')
    assert.equal(await files.read('other.bin'), '')
  }
  await files.write('streamed', new Blob(['one ', 'two']).stream())
  assert.equal(await files.read('streamed'), 'one two')
  assert.equal(await sh(sandbox, 'stat -c "%U:%G %a" a/b a/b/data.bin'), 'user:user 755\nuser:user 644')
})

test('several files keep their whole paths, whatever is in them', async () => {
  const names = ['plain', 'dir/deep/é ü.txt', 'say "hi"; $(x)', 'back\\slash', 'line\nbreak', '50%.txt', 'a+b&c=d#e?']
  const wrote = await files.writeFiles(names.map((name) => ({ path: 'many/' + name, data: name })))
  assert.deepEqual(wrote.map((file) => file.path), names.map((name) => '/home/user/many/' + name))
  for (const name of names) assert.equal(await files.read('many/' + name), name)
  assert.deepEqual(await files.write([]), [])
})

test('a file is its user\'s, wherever it is written', async () => {
  assert.equal((await files.write('mine', 'x', { user: 'root' })).path, '/root/mine')
  await files.write('/app/src/main.py', 'x')
  assert.equal(await files.makeDir('/srv/data'), true)
  assert.equal(await sh(sandbox, 'stat -c %U /root/mine /app /app/src /app/src/main.py /srv/data / | xargs', { user: 'root' }), 'root user user user user root')
  assert.equal(await files.read('/root/mine'), 'x')
  await Promise.all([files.write('/tmp/mixed/mine', 'x'), files.write('own/file', 'x')])
  await files.write('/tmp/mixed/roots/file', 'x', { user: 'root' })
  await Promise.all([files.rename('/tmp/mixed', 'mixed'), files.rename('own', '/opt/own')])
  assert.deepEqual([await files.exists('/tmp/mixed'), await files.read('mixed/roots/file'), (await files.getInfo('/opt/own/file')).owner], [false, 'x', 'user'])
  await fails(files.read('mine', { user: 'stranger' }), 'InvalidArgumentError', /no user/)
})

test('getInfo describes a file, a directory and a link', async () => {
  await files.write('info/file', 'four', { metadata: { 'Made-By': 'a test', n: '1' } })
  await sh(sandbox, 'ln -s file info/link; ln -s absent info/broken')
  const { modifiedTime, ...file } = await files.getInfo('info/file')
  assert.deepEqual(file, { name: 'file', type: 'file', path: '/home/user/info/file', size: 4, mode: 0o644, permissions: '-rw-r--r--', owner: 'user', group: 'user',
    symlinkTarget: undefined, metadata: { 'made-by': 'a test', n: '1' } })
  assert.ok(Math.abs(Date.now() - modifiedTime) < 300_000)
  const [dir, link, broken] = await Promise.all(['info', 'info/link', 'info/broken'].map((path) => files.getInfo(path)))
  assert.deepEqual([dir.type, dir.permissions, link.type, link.symlinkTarget, broken.symlinkTarget],
    ['dir', 'drwxr-xr-x', 'symlink', '/home/user/info/file', '/home/user/info/absent'])
  assert.deepEqual([await files.exists('info/broken'), await files.exists('info/absent'), await files.exists('info/file/beneath')], [true, false, false])
})

test('metadata is extended attributes, and each write replaces it', async () => {
  assert.deepEqual((await files.write('tagged', 'x', { metadata: { a: '1' } })).metadata, { a: '1' })
  assert.equal(await sh(sandbox, `python3 -c "import os; print(os.getxattr('tagged', 'user.e2b.a')); os.setxattr('tagged', 'user.e2b.b', b'2')"`), "b'1'")
  assert.deepEqual((await files.rename('tagged', 'moved')).metadata, { a: '1', b: '2' })
  assert.equal((await files.write('moved', 'y')).metadata, undefined)
  await fails(files.write('moved', 'z', { metadata: { a: 'x'.repeat(4000) } }), 'InvalidArgumentError', /metadata does not fit/)
})

test('list goes depth first and follows no link', async () => {
  await sh(sandbox, 'mkdir -p tree/b/c tree/a; touch tree/b/c/deep tree/b/one tree/c; ln -s b tree/link')
  const paths = async (...call) => (await files.list(...call)).map((entry) => entry.path.replace('/home/user/tree/', ''))
  assert.deepEqual(await paths('tree'), ['a', 'b', 'c', 'link'])
  assert.deepEqual(await paths('tree', { depth: 9 }), ['a', 'b', 'b/c', 'b/c/deep', 'b/one', 'c', 'link'])
  assert.deepEqual([await paths('tree/link'), await paths('tree/a')], [['link/c', 'link/one'], []])
})

test('makeDir, rename and remove', async () => {
  assert.deepEqual([await files.makeDir('x/y'), await files.makeDir('x/y')], [true, false])
  await files.write('x/y/old', 'content')
  await files.write('/tmp/new/name', 'to be replaced')
  assert.equal((await files.rename('x/y/old', '/tmp/new/name')).path, '/tmp/new/name')
  assert.deepEqual([await files.read('/tmp/new/name'), await files.exists('x/y/old')], ['content', false])
  await files.remove('x')
  await files.remove('x')
  assert.equal(await files.exists('x'), false)
})

test('failures are the exceptions that users expect', async () => {
  await files.write('plain', '')
  for (const call of [() => files.read('absent'), () => files.read('absent', { format: 'stream' }), () => files.getInfo('absent'), () => files.list('absent'),
    () => files.rename('absent', 'other'), () => files.watchDir('absent', () => {})]) await fails(call(), 'FileNotFoundError', /absent/)
  for (const call of [() => files.read('/tmp'), () => files.write('/tmp', 'x'), () => files.list('plain'), () => files.makeDir('plain'), () => files.watchDir('plain', () => {}),
    () => files.remove(''), () => files.remove('.'), () => files.read('x'.repeat(5000))]) await fails(call(), 'InvalidArgumentError')
  assert.ok(await files.exists('plain'))
})

test('watchDir reports each kind of change', async () => {
  await files.makeDir('watched')
  const flat = [], deep = []
  let ended
  const handles = [await files.watchDir('watched', (e) => flat.push(`${e.type} ${e.name}`), { onExit: () => (ended = true) }),
    await files.watchDir('watched', (e) => deep.push(e), { recursive: true, includeEntry: true, allowNetworkMounts: true })]
  await files.write('watched/new/file', 'content')
  const { entry } = await eventually('the write is seen', () => deep.find((e) => e.type === 'write' && e.name === 'new/file'))
  assert.deepEqual([entry.path, entry.size], ['/home/user/watched/new/file', 7])
  await files.write('watched/a', 'x')
  await sh(sandbox, 'cd watched; chmod 600 a; mv a b; rm b')
  await eventually('the removal is seen', () => flat.includes('remove b'))
  for (const wanted of ['create new', 'create a', 'write a', 'chmod a', 'rename a', 'create b']) assert.ok(flat.includes(wanted), `${wanted} is not in ${flat}`)
  assert.ok(!flat.some((line) => /\/|paddock/.test(line)), String(flat))
  await Promise.all(handles.map((handle) => handle.stop()))
  await eventually('onExit is called', () => ended)
})

test('a watch ends at its timeout', async () => {
  const error = await new Promise((onExit, failed) => files.watchDir('/tmp', () => {}, { timeoutMs: 3000, onExit }).catch(failed))
  assert.equal(error.name, 'TimeoutError')
})

test('signed URLs open one call, until they expire', async () => {
  const upload = (url, ...part) => {
    const body = new FormData()
    body.append('file', ...part)
    return fetch(url, { method: 'POST', body })
  }
  const put = await sandbox.uploadUrl('signed/é.html', { useSignatureExpiration: 600 })
  assert.deepEqual(await (await upload(put, '<script>')).json(), [{ name: 'é.html', path: '/home/user/signed/é.html', type: 'file' }])
  assert.equal((await upload(await sandbox.uploadUrl(), new Blob(['x']), 'signed/named')).status, 200)
  const get = await sandbox.downloadUrl('signed/é.html')
  const got = await fetch(get)
  assert.deepEqual([await got.text(), got.headers.get('content-type'), got.headers.get('x-content-type-options')], ['<script>', 'application/octet-stream', 'nosniff'])
  assert.equal(await (await fetch(await sandbox.downloadUrl('mine', { user: 'root' }))).text(), 'x')
  assert.equal((await fetch(await sandbox.downloadUrl('absent'))).status, 404)

  const expired = await fetch(await sandbox.downloadUrl('signed/named', { useSignatureExpiration: -10 }))
  assert.deepEqual(await expired.json(), { code: 401, message: 'signature is already expired' })
  const changed = (url, name, value) => {
    url = new URL(url)
    url.searchParams[value === undefined ? 'delete' : 'set'](name, value)
    return url
  }
  for (const answer of [fetch(put), upload(get, 'x'), fetch(changed(get, 'path', 'signed/named')), fetch(changed(get, 'username', 'root')), fetch(changed(get, 'signature')),
    upload(changed(put, 'signature_expiration', '9999999999'), 'x'), upload(changed(put, 'signature_expiration'), 'x')]) assert.equal((await answer).status, 401)
})

test('git', async () => {
  const { git } = sandbox
  await git.configureUser('Test', 'test@example.com')
  await git.init('/home/user/origin.git', { bare: true, initialBranch: 'main' })
  const repo = '/home/user/repo'
  await git.init(repo, { initialBranch: 'main' })
  await git.remoteAdd(repo, 'origin', '/home/user/origin.git')
  assert.equal(await git.remoteGet(repo, 'origin'), '/home/user/origin.git')
  await files.write(repo + '/a', 'one')
  assert.equal((await git.status(repo)).untrackedCount, 1)
  await git.add(repo)
  await git.commit(repo, 'First')
  await git.push(repo, { remote: 'origin', branch: 'main' })
  await git.clone('/home/user/origin.git', { path: '/home/user/copy' })
  await git.pull('/home/user/copy')
  assert.equal(await files.read('copy/a'), 'one')
  await git.createBranch(repo, 'other')
  await git.checkoutBranch(repo, 'main')
  assert.deepEqual((await git.branches(repo)).branches.sort(), ['main', 'other'])
  await git.deleteBranch(repo, 'other')
  for (const undo of [() => git.restore(repo, { paths: ['a'] }), () => git.reset(repo, { mode: 'hard' })]) {
    await files.write(repo + '/a', 'two')
    await undo()
    assert.equal(await files.read(repo + '/a'), 'one')
  }
  await git.setConfig('test.key', 'value')
  assert.equal(await git.getConfig('test.key'), 'value')
  await git.dangerouslyAuthenticate({ username: 'u', password: 'p', host: 'git.test' })
  assert.equal(await files.read('.git-credentials'), 'https://u:p@git.test\n')
})
