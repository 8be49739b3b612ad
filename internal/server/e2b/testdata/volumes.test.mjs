import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { test } from 'node:test'
import { Sandbox, Volume, VolumeFileType } from 'e2b'
import { fails, sh } from './rig.mjs'

let count = 0

/** Makes a volume that ends with the test. */
async function fresh(t) {
  const volume = await Volume.create(`Test_volume-${++count}`)
  t.after(() => Volume.destroy(volume.volumeId))
  return volume
}

const paths = (entries) => entries.map((entry) => entry.path)

test('create, connect, getInfo, list and destroy', async () => {
  const volume = await Volume.create('first')
  const { volumeId, token } = volume
  assert.equal(volume.name, 'first')
  assert.deepEqual(await Volume.getInfo(volumeId), { volumeId, name: 'first', token, domain: 'set-e2b-volume-api-url.invalid' })
  assert.deepEqual((await Volume.list()).filter((v) => v.name === 'first'), [{ volumeId, name: 'first' }])
  await volume.writeFile('/note', 'kept')
  assert.equal(await (await Volume.connect(volumeId)).readFile('/note'), 'kept')
  assert.equal(await new Volume(volumeId, 'first', token).readFile('note'), 'kept')

  await fails(Volume.create('first'), 'VolumeError', /409.*already a volume first/)
  await fails(Volume.create('no spaces'), 'VolumeError', /400.*cannot name a volume/)
  await fails(Volume.getInfo('first'), 'VolumeNotFoundError')
  await fails(Volume.list({ apiKey: `e2b_${'0'.repeat(64)}` }), 'AuthenticationError')
  await fails(volume.readFile('/note', { token: 'wrong' }), 'AuthenticationError')
  assert.equal(await Volume.destroy('first'), false)
  assert.equal(await Volume.destroy(volumeId), true)
  assert.equal(await Volume.destroy(volumeId), false)
  await fails(Volume.connect(volumeId), 'VolumeNotFoundError')
  await fails(volume.exists('/note'), 'AuthenticationError', /has been removed/)
})

test('writeFile and readFile, in every form', async (t) => {
  const volume = await fresh(t)
  const bytes = new Uint8Array(randomBytes(1 << 20))
  for (const data of [bytes.buffer, new Blob([bytes]), new Blob([bytes]).stream()]) {
    await volume.writeFile('/data', '')
    assert.equal((await volume.writeFile('/data', data)).size, bytes.length)
    assert.deepEqual(await volume.readFile('/data', { format: 'bytes' }), bytes)
  }
  for (const format of ['blob', 'stream']) {
    assert.deepEqual(new Uint8Array(await new Response(await volume.readFile('/data', { format })).arrayBuffer()), bytes)
    await fails(volume.readFile('/absent', { format }), 'VolumePathNotFoundError')
  }
  const odd = '/a b/ü&x=+%20?#.txt'
  assert.equal((await volume.writeFile(odd, 'héllo\n')).path, odd)
  assert.equal(await volume.readFile(odd), 'héllo\n')
  await fails(volume.writeFile(odd, 'no', { force: false }), 'VolumeError', /409/)
  await volume.writeFile(odd, '', { force: true })
  assert.equal(await volume.readFile(odd), '')
  assert.equal((await volume.readFile(odd, { format: 'bytes' })).length, 0)
  await fails(volume.readFile('/a b'), 'VolumeError', /not a regular file/)
  await fails(volume.writeFile('/a b', 'x'), 'VolumeError', /is a directory/)
  await fails(volume.writeFile('', 'x'), 'VolumeError', /400/)
})

test('makeDir, list, getInfo, exists, updateMetadata and remove', async (t) => {
  const volume = await fresh(t)
  assert.deepEqual(await volume.list('/'), [])
  await fails(volume.makeDir('/a/b'), 'VolumePathNotFoundError')
  const made = await volume.makeDir('/a/b', { force: true, mode: 0o700, uid: 1000, gid: 1000 })
  assert.deepEqual([made.type, made.mode], [VolumeFileType.DIRECTORY, 0o700])
  await fails(volume.makeDir('/a'), 'VolumeError', /409/)
  await volume.writeFile('/a/b/file', 'text', { mode: 0o600 })
  const { atime, mtime, ctime, ...rest } = await volume.getInfo('a/b/file')
  assert.deepEqual(rest, { name: 'file', type: VolumeFileType.FILE, path: '/a/b/file', size: 4, mode: 0o600, uid: 1000, gid: 1000 })
  for (const time of [atime, mtime, ctime]) assert.ok(Math.abs(Date.now() - time) < 600_000)
  assert.deepEqual(paths(await volume.list('/')), ['/a'])
  assert.deepEqual(paths(await volume.list('/', { depth: 3 })), ['/a', '/a/b', '/a/b/file'])
  await fails(volume.list('/', { depth: 0 }), 'VolumeError', /depth/)

  assert.equal((await volume.updateMetadata('/a/b/file', { mode: 0 })).mode, 0)
  assert.equal((await volume.updateMetadata('/a/b/file', { uid: 1000 })).mode, 0)
  assert.equal(await volume.readFile('/a/b/file'), 'text')
  await fails(volume.updateMetadata('/a/b/file', { mode: 0o4755 }), 'VolumeError', /set-id/)
  await fails(volume.updateMetadata('/a/b/file', { uid: 0 }), 'VolumeError', /uid or gid/)
  await fails(volume.writeFile('/other', '', { gid: 1001 }), 'VolumeError', /uid or gid/)

  assert.equal(await volume.exists('/a/b/file'), true)
  assert.equal(await volume.exists('/a/b/file/beneath'), false)
  await volume.remove('/a')
  assert.equal(await volume.exists('/a'), false)
  for (const method of ['list', 'getInfo', 'readFile', 'remove']) await fails(volume[method]('/a'), 'VolumePathNotFoundError')
  await fails(volume.updateMetadata('/a', { mode: 0o644 }), 'VolumePathNotFoundError')
})

test('volumeMounts', async () => {
  const volume = await Volume.create('mounted')
  await volume.writeFile('/given', 'from outside')
  await fails(Sandbox.create({ volumeMounts: { '/data': 'absent' } }), 'SandboxError', /no volume absent/)
  await fails(Sandbox.create({ volumeMounts: { '/etc': volume } }), 'SandboxError', /cannot mount volume mounted/)
  const [one, two] = await Promise.all([Sandbox.create({ volumeMounts: { '/home/user/data': volume } }), Sandbox.create({ volumeMounts: { '/mnt/data': 'mounted' } })])
  assert.deepEqual((await one.getInfo()).volumeMounts, [{ name: 'mounted', path: '/home/user/data' }])
  assert.deepEqual((await Sandbox.list().nextItems()).find((info) => info.sandboxId === two.sandboxId).volumeMounts, [{ name: 'mounted', path: '/mnt/data' }])

  assert.equal(await sh(one, 'cd ~/data && cat given && ln -s given near && ln -s /etc/passwd far'), 'from outside')
  await sh(one, 'cd /home/user/data && echo root >made && touch -d @999999999999 made', { user: 'root' })
  await two.files.write('/mnt/data/made', 'then the user')
  assert.equal(await volume.readFile('/made'), 'then the user')
  assert.deepEqual((await volume.list('/')).map((entry) => `${entry.name} ${entry.type} ${entry.target ?? ''}`),
    ['far symlink /etc/passwd', 'given file ', 'made file ', 'near symlink given'])
  assert.equal(await volume.readFile('/near'), 'from outside')
  await fails(volume.readFile('/far'), 'VolumeError', /403/)

  await fails(Volume.destroy(volume.volumeId), 'VolumeError', /409.*in use/)
  await Promise.all([one.kill(), two.kill()])
  assert.equal(await volume.readFile('/given'), 'from outside')
  assert.equal(await Volume.destroy(volume.volumeId), true)
})

test('a FIFO, and a full volume', async () => {
  const volume = await Volume.connect(process.env.SMALL_VOLUME)
  assert.equal((await volume.getInfo('/pipe')).type, VolumeFileType.UNKNOWN)
  await fails(volume.readFile('/pipe'), 'VolumeError', /not a regular file/)
  await volume.remove('/pipe')
  const large = new Blob([new Uint8Array(10 << 20)])
  await volume.writeFile('/one', large)
  await fails(volume.writeFile('/two', large), 'VolumeError', /507.*limit of 16M/)
  await fails(volume.writeFile('/one', large, { force: false }), 'VolumeError', /409/)
  assert.deepEqual(paths(await volume.list('/')), ['/one'])
  await volume.remove('/one')
  assert.equal((await volume.writeFile('/two', large)).size, large.size)
})
