import assert from 'node:assert/strict'
import { after, test } from 'node:test'
import { Sandbox } from 'e2b'
import { eventually, fails, newer, sh } from './rig.mjs'

const sandbox = await Sandbox.create({ envs: { SHARED: 'from create', BOTH: 'from create' }, timeoutMs: 600_000 })
after(() => sandbox.kill())
const { commands, pty } = sandbox
const alive = async (pid) => (await sh(sandbox, `kill -0 ${pid} 2>/dev/null; echo $?`)) === '0'
const bytes = (text) => new TextEncoder().encode(text)

test('run gives both streams and the status', async () => {
  const seen = []
  const result = await commands.run('echo out; echo err >&2', { onStdout: (text) => seen.push(text), onStderr: (text) => seen.push(text) })
  assert.deepEqual([result.stdout, result.stderr, result.exitCode, result.error], ['out\n', 'err\n', 0, undefined])
  assert.deepEqual(seen.sort(), ['err\n', 'out\n'])
})

test('a command starts as user at home, with the variables given', async () => {
  assert.equal(await sh(sandbox, 'echo "$(id -un):$(id -gn):$PWD:$SHARED:$BOTH"', { envs: { BOTH: `"it's" $HOME` } }), `user:user:/home/user:from create:"it's" $HOME`)
  assert.equal(await sh(sandbox, 'echo "$(id -un):$PWD:$HOME:$BOTH"', { user: 'root' }), 'root:/root:/root:from create')
  await sh(sandbox, 'mkdir sub')
  for (const [cwd, wanted] of [['/tmp', '/tmp'], ['sub', '/home/user/sub'], ['~/sub', '/home/user/sub']]) assert.equal(await sh(sandbox, 'pwd', { cwd }), wanted)
})

test('failures are the exceptions that users expect', async () => {
  const error = await fails(commands.run('echo partial; echo why >&2; exit 3'), 'CommandExitError', /exit status 3/)
  assert.deepEqual([error.exitCode, error.stdout, error.stderr], [3, 'partial\n', 'why\n'])
  assert.equal((await fails(commands.run('no-such-program'), 'CommandExitError')).exitCode, 127)
  await fails(commands.run('true', { cwd: '/absent' }), 'InvalidArgumentError', /\/absent is not a directory/)
  await fails(commands.run('true', { user: 'stranger' }), 'InvalidArgumentError', /no user "stranger"/)
  await fails(commands.run('#'.repeat(200_000)), 'InvalidArgumentError', /too long/)
})

test('no output is lost to a slow reader, and characters stay whole', async () => {
  let stalled = false
  const stall = () => (stalled ? undefined : ((stalled = true), sh(sandbox, 'sleep 0.3')))
  const { stdout } = await commands.run(`python3 -c "print('é€' * 1_500_000, end='')"`, { onStdout: stall })
  assert.ok(stdout === 'é€'.repeat(1_500_000), `got ${stdout.length} characters`)
})

test('a timeout ends the command, and not its children', async () => {
  let child = ''
  const handle = await commands.run('sleep 600 & echo $!; wait', { background: true, timeoutMs: 3000, onStdout: (text) => (child += text) })
  await fails(handle.wait(), 'TimeoutError')
  await eventually('the command has ended', async () => !(await alive(handle.pid)) && (await commands.list()).length === 0)
  assert.ok(await alive(Number(child)))
})

test('list has the commands that run, with pids that hold inside', async () => {
  const handle = await commands.run('sleep 600', { background: true, envs: { A: 'b' }, cwd: '/tmp', timeoutMs: 0 })
  const long = await commands.run(`sleep 600 # ${'<'.repeat(50_000)}`, { background: true, envs: { A: 'b' }, timeoutMs: 0 })
  const [first, second, ...rest] = await commands.list()
  assert.deepEqual([first, rest], [{ pid: handle.pid, cmd: '/bin/bash', args: ['-l', '-c', 'sleep 600'], envs: { A: 'b' }, cwd: '/tmp' }, []])
  assert.match(second.args[2], /^sleep 600 # <+$/)
  await sh(sandbox, `kill ${long.pid}`)
  assert.equal((await fails(long.wait(), 'CommandExitError')).exitCode, 143)
  assert.equal(await commands.kill(handle.pid), true)
  assert.equal((await fails(handle.wait(), 'CommandExitError', /signal: killed/)).exitCode, -1)
  assert.deepEqual([await commands.list(), await handle.kill(), await commands.kill(999_999)], [[], false, false])
})

test('a command runs until its children have closed its output', async () => {
  assert.equal(await sh(sandbox, 'exec > >(sleep 0.2; cat); echo late'), 'late')
  assert.equal(await sh(sandbox, 'nohup sleep 600 >/dev/null 2>&1 & echo at once'), 'at once')
  const lingering = await commands.run('sleep 600 &', { background: true })
  await eventually('its first process has ended', async () => !(await alive(lingering.pid)))
  assert.deepEqual([(await commands.list()).map((process) => process.pid), await lingering.kill(), (await lingering.wait()).exitCode], [[lingering.pid], true, 0])
})

test('kill ends the children too', async () => {
  const handle = await commands.run('sleep 600 & echo $!; wait', { background: true })
  await eventually('the child has started', () => handle.stdout)
  assert.ok(await alive(Number(handle.stdout)))
  await handle.kill()
  assert.ok(!(await alive(Number(handle.stdout))))
})

test('input arrives in order until it is closed', async () => {
  const handle = await commands.run('cat', { background: true, stdin: true })
  await commands.sendStdin(handle.pid, 'one ')
  await commands.sendStdin(handle.pid, '')
  await handle.sendStdin(bytes('two '.repeat(100_000)))
  await handle.closeStdin()
  assert.ok((await handle.wait()).stdout === 'one ' + 'two '.repeat(100_000))
  await fails(commands.sendStdin(handle.pid, 'late'), 'NotFoundError')
  await fails(commands.closeStdin(handle.pid), 'NotFoundError')
})

test('input that cannot arrive is refused', async () => {
  assert.equal(await sh(sandbox, 'cat'), '')
  const deaf = await commands.run('sleep 600', { background: true })
  await fails(commands.sendStdin(deaf.pid, 'x'), 'InvalidArgumentError', /takes no input/)
  const closed = await commands.run('sleep 600', { background: true, stdin: true })
  await fails(pty.sendInput(closed.pid, bytes('x')), 'InvalidArgumentError', /no terminal/)
  await commands.closeStdin(closed.pid)
  await fails(commands.sendStdin(closed.pid, 'x'), 'InvalidArgumentError', /is closed/)
  await Promise.all([deaf.kill(), closed.kill()])
})

test('streamInput', { skip: !newer }, async () => {
  const handle = await commands.run('head -n 2', { background: true, stdin: true })
  const input = commands.streamInput(handle.pid)
  await input.send('one\n')
  await input.send('two\n')
  await input.close()
  assert.equal((await handle.wait()).stdout, 'one\ntwo\n')
  await fails(pty.streamInput(handle.pid).close(), 'NotFoundError')
})

test('a command outlives its stream, and another client joins it from the present on', async () => {
  const first = await commands.run('echo before; read line; echo "$line"; exit 4', { background: true, stdin: true })
  await eventually('it has begun', () => first.stdout)
  await first.disconnect()
  const again = await (await Sandbox.connect(sandbox.sandboxId)).commands.connect(first.pid)
  await again.sendStdin('after\n')
  const error = await fails(again.wait(), 'CommandExitError')
  assert.deepEqual([error.stdout, error.exitCode], ['after\n', 4])
  await fails(commands.connect(first.pid), 'NotFoundError')
})

test('a terminal takes input, a new size and a second client', async () => {
  let screen = ''
  const onData = (data) => (screen += new TextDecoder().decode(data))
  const type = async (pid, line, wanted) => {
    await pty.sendInput(pid, bytes(line + '\n'))
    await eventually(`the screen has ${wanted}`, () => screen.includes(wanted))
  }
  const first = await pty.create({ cols: 80, rows: 24, envs: { WORD: 'given' }, cwd: '/tmp', onData })
  await type(first.pid, 'echo $(stty size) $WORD $TERM $PWD', '24 80 given xterm-256color /tmp')
  await pty.resize(first.pid, { cols: 100, rows: 30 })
  await first.disconnect()
  const second = await pty.connect(first.pid, { onData })
  await type(first.pid, 'stty size', '30 100')
  await fails(pty.resize(first.pid, { cols: 0, rows: 0 }), 'InvalidArgumentError')
  await pty.sendInput(first.pid, bytes('exit 0\n'))
  assert.equal((await second.wait()).exitCode, 0)

  const other = await pty.create({ cols: 80, rows: 24, onData })
  assert.deepEqual([await pty.kill(other.pid), await pty.kill(other.pid)], [true, false])
  await fails(other.wait(), 'CommandExitError')
  await fails(pty.connect(other.pid, { onData }), 'NotFoundError')
})
