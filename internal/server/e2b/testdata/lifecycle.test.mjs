import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { describe, test } from 'node:test'
import { Sandbox } from 'e2b'
import { create, eventually, fails, newer, older, sh } from './rig.mjs'

const left = async (sandbox) => Math.ceil(((await sandbox.getInfo()).endAt - Date.now()) / 60_000) // in minutes
const ids = async (options) => {
  const pages = [], list = Sandbox.list(options)
  while (list.hasNext) pages.push((await list.nextItems()).map((info) => info.sandboxId))
  return pages
}
const paused = (sandbox) => eventually('it is paused', async () => (await sandbox.getInfo()).state === 'paused')
const sleeper = (sandbox) => sandbox.commands.run('read line; echo "$line"', { background: true, stdin: true, timeoutMs: 0 })
const pids = async (sandbox) => (await sandbox.commands.list()).map((process) => process.pid)

describe('sandboxes', { concurrency: 2 }, () => {
  test('info, timeouts, metrics and kill', async (t) => {
    const sandbox = await create(t, { metadata: { job: '7' } })
    const info = await Sandbox.getInfo(sandbox.sandboxId)
    assert.deepEqual([info.sandboxId, info.templateId, info.state, info.metadata, info.lifecycle, info.allowInternetAccess],
      [sandbox.sandboxId, 'base', 'running', { job: '7' }, { onTimeout: 'kill', autoResume: false }, false])
    assert.ok(info.cpuCount >= 1 && info.memoryMB >= 512 && Math.abs(info.startedAt - Date.now()) < 300_000)
    assert.equal((await Sandbox.getFullInfo(sandbox.sandboxId)).sandboxId, sandbox.sandboxId)
    assert.equal(await left(sandbox), 5)
    await sandbox.setTimeout(3_600_000)
    await sandbox.connect({ timeoutMs: 60_000 })
    assert.equal(await left(sandbox), 60, 'connect only extends')
    await Sandbox.setTimeout(sandbox.sandboxId, 600_000)
    assert.equal(await left(sandbox), 10, 'setTimeout shortens')
    await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 1_200_000 })
    assert.equal(await left(sandbox), 20)

    const busy = await sandbox.commands.run('head -c 3000000 /dev/urandom > big; echo; while :; do :; done', { background: true })
    await eventually('it is busy', () => busy.stdout)
    const [metric] = await sandbox.getMetrics()
    assert.ok(metric.cpuUsedPct > 0 && metric.memUsed > 1e6 && metric.memTotal === info.memoryMB * 2 ** 20 && metric.diskUsed >= 3e6 && metric.diskTotal > metric.diskUsed, JSON.stringify(metric))
    assert.deepEqual(await Sandbox.getMetrics(sandbox.sandboxId, { end: new Date(Date.now() - 3_600_000) }), [])

    assert.deepEqual([await sandbox.isRunning(), await sandbox.kill(), await Sandbox.kill(sandbox.sandboxId), await sandbox.isRunning()], [true, true, false, false])
    await fails(busy.wait(), newer ? 'SandboxNotRunningError' : 'TimeoutError')
    for (const call of [() => sandbox.getInfo(), () => sandbox.connect(), () => sandbox.setTimeout(1000), () => sandbox.pause(), () => sandbox.getMetrics(),
      () => sandbox.fork(), () => sandbox.updateNetwork({})]) await fails(call(), 'SandboxNotFoundError')
    for (const call of [() => sandbox.commands.list(), () => sandbox.files.read('big'), () => sandbox.files.exists('big'),
      () => sandbox.files.remove('big'), () => sandbox.files.write('big', '')]) await fails(call(), newer ? 'SandboxNotRunningError' : 'TimeoutError')
    await fails(sh(sandbox, 'true'), newer ? 'SandboxNotRunningError' : 'SandboxNotFoundError')
  })

  test('the timeout ends a sandbox that is in use', async (t) => {
    const sandbox = await create(t)
    const handle = await sandbox.commands.run('while :; do echo; sleep 0.1; done', { background: true, timeoutMs: 0 })
    await sandbox.setTimeout(1000)
    await fails(handle.wait(), 'TimeoutError', /not found running/)
    assert.equal(await sandbox.isRunning(), false)
    await fails(sandbox.getInfo(), 'SandboxNotFoundError')
  })

  test('list filters, orders and pages', async (t) => {
    const metadata = { 'a key&%+é': `${randomUUID()} =&%+é` }
    const made = []
    for (let i = 0; i < 3; i++) made.push(await create(t, { metadata }))
    const [a, b, c] = made.map((sandbox) => sandbox.sandboxId)
    await made[1].pause({ keepMemory: false })
    assert.deepEqual(await ids({ query: { metadata }, limit: 2 }), [[c, b], [a]])
    assert.deepEqual(await ids({ query: { metadata, state: ['paused'] } }), [[b]])
    assert.deepEqual(await ids({ query: { metadata, state: ['running'] } }), [[c, a]])
    assert.deepEqual(await ids({ query: { metadata: { ...metadata, other: '' } } }), [[]])
    assert.deepEqual(await ids({ query: { metadata, state: ['running', 'paused'], template: 'base' }, limit: 1, order: 'asc' }), [[a], [b], [c]])
    assert.deepEqual(await ids({ query: { metadata, startedAfter: (await made[1].getInfo()).startedAt } }), [[c, b]])
    assert.deepEqual(await ids({ query: { template: 'absent' } }), [[]])
    await fails(ids({ nextToken: 'made up' }), 'SandboxError', /nextToken/)
  })

  test('a pause keeps processes, unless it is told not to', async (t) => {
    const sandbox = await create(t)
    const { pid } = await sleeper(sandbox)
    await sandbox.files.write('/tmp/kept', 'x')
    assert.deepEqual([await sandbox.pause(), await sandbox.betaPause(), await sandbox.isRunning()], [true, false, false])
    await fails(sandbox.commands.list(), 'TimeoutError', /Sandbox.connect resumes it/)
    await fails(sandbox.setTimeout(1000), 'SandboxNotFoundError')
    await sandbox.connect({ timeoutMs: 120_000 })
    assert.deepEqual([await left(sandbox), await pids(sandbox)], [2, [pid]])
    const again = await sandbox.commands.connect(pid)
    await again.sendStdin('awake\n')
    assert.equal((await again.wait()).stdout, 'awake\n')

    for (const [pausing, resuming] of older ? [[{ keepMemory: false }]] : [[{ keepMemory: false }], [{}, { onResume: 'reboot' }]]) {
      await sleeper(sandbox)
      await Sandbox.pause(sandbox.sandboxId, pausing)
      await Sandbox.connect(sandbox.sandboxId, resuming)
      assert.deepEqual([await pids(sandbox), await sandbox.files.read('/tmp/kept')], [[], 'x'])
    }
  })

  test('at its timeout a sandbox can pause, and a call can wake it', async (t) => {
    const sandbox = await create(t, { lifecycle: { onTimeout: 'pause', autoResume: true } })
    const { pid } = await sleeper(sandbox)
    await sandbox.setTimeout(1000)
    await paused(sandbox)
    assert.deepEqual([await pids(sandbox), await left(sandbox), (await sandbox.getInfo()).lifecycle], [[pid], 5, { onTimeout: 'pause', autoResume: true }])
  })

  test('or it can keep only its files, and wait for connect', async (t) => {
    const sandbox = await create(t, { lifecycle: { onTimeout: { action: 'pause', keepMemory: false } } })
    await Promise.all([sleeper(sandbox), sandbox.files.write('kept', 'x')])
    await sandbox.setTimeout(1000)
    await paused(sandbox)
    await fails(sandbox.files.read('kept'), 'TimeoutError')
    await sandbox.connect()
    assert.deepEqual([await pids(sandbox), await sandbox.files.read('kept')], [[], 'x'])
  })

  test('forks have the processes and files, and go their own ways', async (t) => {
    const parent = await create(t, { envs: { A: 'b' } })
    const { pid } = await sleeper(parent)
    await parent.files.write('whose', 'parent')
    const [one, two] = await Sandbox.fork(parent.sandboxId, { count: 2, timeoutMs: 600_000 })
    await one.files.write('whose', 'one')
    assert.deepEqual([await pids(two), await sh(two, 'echo $A $(cat whose)'), await parent.files.read('whose'), await left(two)], [[pid], 'b parent', 'parent', 10])
    assert.deepEqual([await one.kill(), await two.kill()], [true, true])
  })

  test('one idempotency key makes one sandbox', { skip: !newer }, async (t) => {
    const options = { idempotencyKey: randomUUID() }
    const [one, two] = await Promise.all([create(t, options), create(t, options)])
    assert.equal(one.sandboxId, two.sandboxId)
  })

  test('what is unsupported is refused by name', async () => {
    const refusals = [[{ template: 'absent' }, /404.*absent/], [{ mcp: { time: {} } }, /support mcp/], [{ iam: { tokens: { a: { audience: 'b', tokenType: 'JWT-SVID' } } } }, /support iam/],
      [{ network: { egressProxy: { address: 'proxy.test:1080' } } }, /egressProxy/], [{ network: { maskRequestHost: 'app.test' } }, /maskRequestHost/],
      [{ network: { denyOut: ['name.test'] } }, /denyOut/], [{ timeoutMs: 400 * 86_400_000 }, /timeout is out of range/], [{ envs: { 'A=B': '' } }, /not valid/],
      older ? [{ secure: false }, /secure: false/] : [{ network: { httpsPorts: [8443] } }, /httpsPorts/]]
    if (newer) refusals.push([{ network: { dnsServers: [] } }, /dnsServers/])
    for (const [options, message] of refusals) await fails(Sandbox.create(options), 'SandboxError', message)
    await fails(Sandbox.create({ apiKey: 'e2b_' + '0'.repeat(64) }), 'AuthenticationError')
  })
})
