// What the SDKs' test files share.
import assert from 'node:assert/strict'
import { setTimeout as pause } from 'node:timers/promises'
import * as e2b from 'e2b'

export const older = process.env.SDK === 'e2b-older'
export const newer = process.env.SDK === 'e2b-newer'

/** Makes a sandbox that ends with the test. */
export async function create(t, ...options) {
  const sandbox = await e2b.Sandbox.create(...options)
  t.after(() => sandbox.kill())
  return sandbox
}

/** Runs a command, and returns its output without the last line's end. */
export async function sh(sandbox, command, options) {
  return (await sandbox.commands.run(command, options)).stdout.replace(/\n$/, '')
}

/** Asserts that a call fails with the SDK's exception of that name, and returns that. */
export async function fails(call, name, message = /./) {
  let caught
  await assert.rejects(call, (error) => {
    assert.ok(error instanceof e2b[name], `wanted ${name}, got ${error.name}: ${error.message}`)
    assert.match(error.message, message)
    return Boolean((caught = error))
  })
  return caught
}

/** Polls until holds gives something true, and returns that. */
export async function eventually(what, holds) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await pause(25)) {
    const result = await holds()
    if (result) return result
  }
  assert.fail(`gave up waiting until ${what}`)
}
