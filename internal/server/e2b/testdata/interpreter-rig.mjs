// What the code interpreter's test files share.
import assert from 'node:assert/strict'
import { after } from 'node:test'
import { Sandbox, TimeoutError } from '@e2b/code-interpreter'

export const sandbox = await Sandbox.create({ envs: { SHARED: 'from create' }, timeoutMs: 600_000 })
after(() => sandbox.kill())

/** Gives ways to run cells in one language's default context. */
export function cells(language) {
  // After a refusal the SDK leaves the request's timer running, which would keep Node from exiting.
  const attempt = (code, options) => sandbox.runCode(code, { language, requestTimeoutMs: 0, ...options })
  /** Runs a cell that must succeed. */
  const run = async (code, options) => {
    const execution = await attempt(code, options)
    assert.equal(execution.error, undefined, execution.error?.traceback)
    return execution
  }
  return {
    attempt,
    run,
    value: async (code, options) => (await run(code, options)).text,
    printed: async (code, options) => (await run(code, options)).logs.stdout.join(''),
    failure: async (code, options) => (await attempt(code, options)).error,
    /** Runs a cell, and returns its output and its results' texts in the order in which they came. */
    sequence: async (code) => {
      let seen = ''
      await run(code, { onStdout: ({ line }) => (seen += line), onResult: ({ text }) => (seen += `[${text}]`) })
      return seen
    },
    /** Has the SDK time out on a cell that prints and then does not end. It tries longer waits until one lets the cell begin. */
    abandon: async (code, options) => {
      for (let timeoutMs = 200, begun = false; !begun; timeoutMs *= 2) {
        await assert.rejects(attempt(code, { ...options, timeoutMs, onStdout: () => (begun = true) }), TimeoutError)
      }
    },
  }
}
