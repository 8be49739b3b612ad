// Steps mean the same on base and on an image. IMAGE is unset for base. FULL_IMAGE has perl and sudo, and takes longer.
import assert from 'node:assert/strict'
import fs from 'node:fs'
import { describe, test } from 'node:test'
import { Sandbox, Template, waitForFile, waitForPort } from 'e2b'
import { create, eventually, fails, sh } from './rig.mjs'
import { build, context, login } from './templaterig.mjs'

const from = (options, image = process.env.IMAGE) => (image ? Template(options).fromImage(image, login) : Template(options).fromBaseImage())
const fromFull = () => from({}, process.env.FULL_IMAGE)
const hostile = `a b'"; touch /tmp/run; $(touch /tmp/run) \`touch /tmp/run\`\nRUN touch /tmp/run`

describe('steps', { concurrency: 2 }, () => {
  test('copies', async (t) => {
    const odd = `it's $(odd) [1].txt`
    const dir = context({ 'one.txt': '1', 'two.txt': '2', 'run.sh': 'echo ran', 'app/.hidden': 'h', 'app/lib/deep.js': 'd', 'app/skip.log': 's', [`odd/${odd}`]: 'o', 'tree/bin/tool.sh': 'echo tool', 'tree/srv/new/extra': '', 'tree/etc/extra': '' })
    fs.chmodSync(`${dir}/tree/srv/new`, 0o700)
    fs.symlinkSync('one.txt', `${dir}/link`)
    fs.linkSync(`${dir}/app/.hidden`, `${dir}/app/twin`)
    await build(
      from({ fileContextPath: dir, fileIgnorePatterns: ['**/*.log'] })
        .copy('one.txt', '/srv/new/renamed')
        .copy('two.txt', '/srv/new', { user: 'root', mode: 0o600, gzip: false })
        .copy('*.txt', '/srv/texts/')
        .copy('app', '/srv/app', { forceUpload: true })
        .copy('app/**/*.js', '/srv/scripts')
        .copy('odd', `/srv/${odd}`)
        .copy('tree', '/')
        .copyItems([{ src: 'link', dest: '/srv/link' }, { src: 'link', dest: '/srv/followed', resolveSymlinks: true }])
        .copy('run.sh', '.')
        .setWorkdir('/workspace')
        .copy('.', 'all'),
      'copies',
    )
    const sandbox = await create(t, 'copies')
    assert.equal(
      await sh(sandbox, `cd /srv; stat -c '%n %U:%G %a' new new/renamed new/two.txt texts/* app/.hidden app/twin app/lib app/lib/* scripts/lib/* followed / /etc /etc/extra | cat`),
      ['new user:user 755', 'new/renamed user:user 644', 'new/two.txt root:root 600', 'texts/one.txt user:user 644', 'texts/two.txt user:user 644', 'app/.hidden user:user 644',
        'app/twin user:user 644', 'app/lib user:user 755', 'app/lib/deep.js user:user 644', 'scripts/lib/deep.js user:user 644', 'followed user:user 644', '/ root:root 755',
        '/etc root:root 755', '/etc/extra user:user 644'].join('\n'),
    )
    assert.equal(await sh(sandbox, 'readlink /srv/link; cat /srv/followed /srv/app/twin; ~/run.sh; /bin/tool.sh; ls /srv/app; ls -A /tmp'), 'one.txt\n1hran\ntool\nlib\ntwin')
    assert.equal(await sandbox.files.read(`/srv/${odd}/${odd}`), 'o')
    assert.equal(await sandbox.files.read('all/app/lib/deep.js'), 'd')
  })

  test('users, directories and variables', async (t) => {
    const { log } = await build(
      from()
        .runCmd('echo "first: $(whoami) $PWD"')
        .runCmd(['echo "second: $(whoami) $PWD"', 'mkdir -p /opt/bin', 'echo "echo found" > /opt/bin/tool', 'chmod +x /opt/bin/tool'], { user: 'root' })
        .setEnvs({ TEXT: hostile, PATH: '/opt/bin:$PATH', PRICE: '\\$5 ${HOME}$UNSET' })
        .setUser('guest')
        .runCmd('echo "third: $(whoami) $PWD $(tool) $PRICE"')
        .setWorkdir('/srv/my app')
        .setWorkdir('sub')
        .runCmd('printf %s "$TEXT" > text; mkdir -p gone/deep; touch old')
        .makeDir('made', { mode: 0o700 })
        .remove('gone', { recursive: true })
        .rename('old', 'new')
        .makeSymlink('new', 'link'),
      'settings',
    )
    assert.match(log, /first: user \/home\/user\n[^]*second: root \/root\n[^]*third: guest \/home\/guest found \$5 \/home\/user\n/)
    const sandbox = await create(t, 'settings')
    assert.equal(await sh(sandbox, 'echo "$(whoami) $PWD ${TEXT-unset}" $(ls -F) $(ls /tmp)'), 'guest /srv/my app/sub unset link@ made/ new text')
    assert.equal(await sandbox.files.read('text'), hostile)
    await sandbox.files.write('mine', '')
    assert.equal((await sandbox.files.getInfo('mine')).owner, 'guest')
    assert.equal(await sh(sandbox, 'echo ~', { user: 'user' }), '/home/user')

    await build(Template().fromTemplate('settings').runCmd('echo "$(whoami) $PRICE" > derived'), 'derived')
    assert.equal(await sh(await create(t, 'derived'), 'cat derived'), 'guest $5 /home/user')
  })

  test('the cache', async (t) => {
    const dir = context({ input: 'one' })
    const ran = async (between, options) => {
      const template = between(from({ fileContextPath: dir }).runCmd('echo ran a | tee a').setEnvs({ NAME: 'b' })).copy('input', '.').runCmd('cat input > $NAME; echo ran $NAME')
      const { log } = await build(template, 'cached', options)
      return log.match(/^(ran .|Skipping upload)/gm)
    }
    const contents = async () => sh(await create(t, 'cached'), 'cat a b')
    assert.deepEqual(await ran((x) => x), ['ran a', 'ran b'])
    assert.deepEqual(await ran((x) => x), ['Skipping upload'])
    assert.equal(await contents(), 'ran a\none')
    fs.writeFileSync(`${dir}/input`, 'two')
    assert.deepEqual(await ran((x) => x), ['ran b'])
    assert.equal(await contents(), 'ran a\ntwo')
    assert.deepEqual(await ran((x) => x.skipCache()), ['Skipping upload', 'ran b'])
    assert.deepEqual(await ran((x) => x, { skipCache: true }), ['Skipping upload', 'ran a', 'ran b'])
  })

  test('a failed step is named, and leaves the earlier template', async (t) => {
    await build(from().runCmd('echo good > state'), 'fragile')
    const broken = from().runCmd('echo bad > state')
    const failing = () => broken.runCmd('echo last words >&2; exit 7')
    const error = await fails(build(failing().runCmd('true'), 'fragile'), 'BuildError', /^step 2 \(RUN echo last words.*exited with status 7: last words/)
    assert.match(error.stack, /failing/)
    // A sandbox from an image makes its directory again.
    if (!process.env.IMAGE) await fails(build(from().setWorkdir('gone').runCmd('rmdir ../gone'), 'fragile'), 'BuildError', /the last user and directory.*gone/)
    await fails(build(from().setUser('user:absent'), 'fragile'), 'BuildError', /absent/)
    assert.equal(await sh(await create(t, 'fragile'), 'cat state'), 'good')
    await fails(build(from().setWorkdir('/etc/passwd'), 'fragile'), 'BuildError', /^step 1 \(WORKDIR/)
    await fails(build(from().setEnvs({ WHO: hostile }).setUser('$WHO'), 'fragile'), 'BuildError', /^step 2 \(USER.* is not a user/)

    const started = await Template.buildInBackground(from().runCmd('echo no > /etc/denied'), 'never')
    const { reason } = await eventually('it fails', async () => {
      const status = await Template.getBuildStatus(started)
      return status.status === 'error' && status
    })
    assert.equal(reason.step, '1')
    assert.match(reason.logEntries.at(-2).message, /Permission denied/)
    assert.equal(reason.logEntries.at(-1).level, 'error')
    assert.equal(await Template.exists('never'), false)
  })

  test('a start command is running, in the memory of the build', async (t) => {
    const server = `perl -MIO::Socket::INET -e '$| = 1; $id = rand; print "starting\\n"; sleep 1; $s = IO::Socket::INET->new(LocalPort => 8123, Listen => 5); while (1) { $c = $s->accept or next; print $c "$ENV{WORD} $id\\n"; close $c }'`
    const { log } = await build(fromFull().setEnvs({ WORD: 'hello', PATH: '/opt/bin:$PATH' }).setStartCmd(`case $PATH in /opt/bin:*) ${server} ;; esac`, waitForPort(8123)), 'server', { cpuCount: 1, memoryMB: 512 })
    assert.match(log, /\nstarting\n/)
    const ask = (sandbox) => sh(sandbox, 'cat < /dev/tcp/127.0.0.1/8123')
    const [one, two] = [await create(t, 'server'), await create(t, 'server')]
    const answer = await ask(one)
    assert.match(answer, /^hello \d/)
    assert.equal(await ask(two), answer)
    assert.equal(await sh(one, 'whoami; sudo whoami'), 'user\nroot')
    const { cpuCount, memoryMB, templateId, name } = await one.getInfo()
    assert.deepEqual([cpuCount, memoryMB, templateId, name], [1, 512, 'server', 'server'])

    await Sandbox.pause(two.sandboxId, { keepMemory: false })
    await two.connect()
    assert.notEqual(await ask(two), answer, 'without its memory, it runs the command again')

    await fails(build(from().setStartCmd('echo no port; exit 3', waitForFile('/never')), 'server'), 'BuildError', /the start command exited with status 3: no port/)
  })
})
