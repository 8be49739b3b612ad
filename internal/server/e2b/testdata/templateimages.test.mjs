// IMAGE has BusyBox alone, and needs a login.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Template } from 'e2b'
import { create, fails, sh } from './rig.mjs'
import { build, context, login } from './templaterig.mjs'

const image = process.env.IMAGE

test('a registry is reached only with the grant and the login', async () => {
  await fails(build(Template().fromImage(image, login), 'x', { apiKey: process.env.UNGRANTED }), 'BuildError', /host_network/)
  await fails(build(Template().fromImage(image), 'x'), 'BuildError', /cannot pull/)
  const error = await fails(build(Template().fromImage(image, { ...login, password: 'not-this-one' }), 'x'), 'BuildError', /cannot pull/)
  assert.doesNotMatch(error.message, /not-this-one/)
  await fails(build(Template().fromGCPRegistry(image, { serviceAccountJSON: { a: 1 } }), 'x'), 'BuildError', /cannot pull/)
})

test('an image with no bash and no account', async (t) => {
  const { log } = await build(Template().fromImage(image, login).runCmd('whoami > name'), 'small')
  assert.match(log, /has no bash/)
  await build(Template({ fileContextPath: context({ 'dir/file': 'text' }) }).fromTemplate('small').setUser('app').copy('dir', '/srv/dir').setUser('user'), 'smaller')
  assert.equal(await sh(await create(t, 'smaller'), 'pwd; cat name; stat -c %U /srv/dir/file'), '/home/user\nuser\napp')
  await fails(create(t, 'smaller', { apiKey: process.env.UNGRANTED }), 'SandboxError', /host_network/)
})

test("the helpers for well-known images take the project's own", async () => {
  const { log } = await build(Template().fromAlpineImage('local').runCmd('echo on $(readlink /bin/sh)'), 'imported')
  assert.match(log, /on \/bin\/busybox/)
})
