// The host has room for one sandbox, and so has the project, with 16M of disk.
import { test } from 'node:test'
import { Sandbox } from 'e2b'
import { create, fails, older } from './rig.mjs'

test('what does not fit is refused with the exception for it', async (t) => {
  const sandbox = await create(t)
  await fails(Sandbox.create(), 'RateLimitError', /quota/)
  await fails(sandbox.fork(), 'RateLimitError', /quota/)
  await fails(Sandbox.create({ apiKey: process.env.OTHER_KEY, retries: 0 }), older ? 'SandboxError' : 'ServiceBusyError', /host/)
  await fails(sandbox.files.write('big', new ArrayBuffer(17 << 20), { gzip: true }), 'NotEnoughSpaceError')
})
