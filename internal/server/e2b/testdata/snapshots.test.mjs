import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Sandbox, Template } from 'e2b'
import { create, fails, sh } from './rig.mjs'

async function ids(paginator) {
  const all = []
  while (paginator.hasNext) all.push(...(await paginator.nextItems()).map((snapshot) => snapshot.snapshotId))
  return all
}

test('snapshots', async (t) => {
  const source = await create(t, { envs: { WORD: 'kept' } })
  const sleeper = await source.commands.run('echo one | tee /tmp/text > text; exec sleep 999', { background: true, timeoutMs: 0 })
  await sleeper.disconnect()
  await sh(source, 'until [ -s text ]; do sleep 0.01; done')
  const unnamed = await source.createSnapshot()
  await sh(source, 'echo two > text')
  const named = await Sandbox.createSnapshot(source.sandboxId, { name: 'My_Snap' })
  assert.deepEqual(named, { snapshotId: 'my_snap:default', names: ['default/my_snap:default'] })
  assert.deepEqual(await ids(source.listSnapshots({ limit: 1 })), [named.snapshotId, unnamed.snapshotId])
  await source.kill()

  const copy = await create(t, unnamed.snapshotId)
  assert.equal(await sh(copy, `cat text /tmp/text; echo $WORD; cat /proc/${sleeper.pid}/comm`), 'one\none\nkept\nsleep')
  assert.equal(await sh(await create(t, named.names[0]), 'cat text'), 'two')

  await Sandbox.pause(copy.sandboxId)
  await Sandbox.createSnapshot(copy.sandboxId, { name: 'my_snap' })
  const tagged = await Sandbox.createSnapshot(copy.sandboxId, { name: 'my_snap:v2' })
  const replaced = await create(t, 'my_snap')
  assert.equal(await sh(replaced, 'cat text'), 'one')
  assert.deepEqual(await ids(Sandbox.listSnapshots({ name: 'my_snap' })), [tagged.snapshotId, named.snapshotId])
  assert.deepEqual(await ids(Sandbox.listSnapshots({ name: 'default/my_snap:v2' })), [tagged.snapshotId])
  assert.deepEqual(await ids(Sandbox.listSnapshots({ sandboxId: source.sandboxId })), [unnamed.snapshotId])
  assert.equal(await Template.exists('my_snap'), true)

  const stranger = { apiKey: process.env.STRANGER }
  assert.deepEqual(await ids(Sandbox.listSnapshots(stranger)), [])
  assert.equal(await Template.exists('default/my_snap', stranger), false)
  assert.equal(await Sandbox.deleteSnapshot(named.names[0], stranger), false)
  await fails(Sandbox.create(named.names[0], stranger), 'SandboxError', /no template/)
  await fails(Template.assignTags('my_snap', 'mine', stranger), 'TemplateError', /no template/)
  await fails(Sandbox.createSnapshot(replaced.sandboxId, stranger), 'SandboxNotFoundError')

  await fails(replaced.createSnapshot({ name: 'a b' }), 'SandboxError', /not valid/)
  await fails(Sandbox.deleteSnapshot('my_snap:'), 'SandboxError', /the tag .* is empty/)
  await fails(source.createSnapshot(), 'SandboxNotFoundError')
  assert.deepEqual([await Sandbox.deleteSnapshot(unnamed.snapshotId), await Sandbox.deleteSnapshot(unnamed.snapshotId), await Sandbox.deleteSnapshot('base')], [true, false, false])
  assert.equal(await Sandbox.deleteSnapshot('default/my_snap'), true)
  assert.deepEqual(await ids(Sandbox.listSnapshots()), [])
  assert.equal(await sh(replaced, 'cat text'), 'one')
})
