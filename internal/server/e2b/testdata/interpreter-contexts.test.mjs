import assert from 'node:assert/strict'
import { test } from 'node:test'
import { E2B, InvalidArgumentError, NotFoundError, Sandbox, SandboxError, TimeoutError } from '@e2b/code-interpreter'
import { cells, sandbox } from './interpreter-rig.mjs'

const { failure, run, value } = cells()
const refused = (call, kind, message) => assert.rejects(call, (error) => (assert.match(error.message, message), error instanceof kind))

/** Starts a cell that never ends, and returns its execution, in an array, once it runs. */
const hold = (box, options) =>
  new Promise((resolve, reject) => {
    const execution = box.runCode('import time; print("held"); time.sleep(600)', { ...options, onStdout: () => resolve([execution]) })
    execution.catch(reject)
  })

test('each language has a default context, and Python is the default language', async () => {
  const contexts = await sandbox.listCodeContexts()
  assert.deepEqual(contexts.map(({ language, cwd }) => `${language} ${cwd}`), ['python /home/user', 'javascript /home/user', 'bash /home/user'])
  await run('x = "default"')
  assert.equal(await value('x', { language: 'python' }), 'default')
  assert.equal(await value('x', { context: contexts[0] }), 'default')
})

test('a context has its own state, directory and count, until it is restarted or removed', async () => {
  await sandbox.files.write('project/mine.py', 'name = "mine"')
  await sandbox.files.write('project/json.py', 'raise SystemExit("this hid the standard library")')
  const context = await sandbox.createCodeContext({ cwd: 'project' })
  assert.deepEqual([context.language, context.cwd], ['python', '/home/user/project'])
  assert.deepEqual((await sandbox.listCodeContexts()).at(-1), context)
  assert.equal((await failure('x', { context })).name, 'NameError')
  const second = await run('import json, mine, os; x = 1; os.chdir("/"); mine.name', { context })
  assert.deepEqual([second.text, second.executionCount], ['mine', 2])

  await sandbox.restartCodeContext(context)
  const first = await run('import os; os.getcwd(), "x" in globals()', { context })
  assert.deepEqual([first.text, first.executionCount], ["('/home/user/project', False)", 1])

  const pid = await value('os.getpid()', { context })
  await sandbox.removeCodeContext(context.id)
  assert.equal(await value(`import os; os.path.exists("/proc/${pid}")`), 'False')
  assert.ok((await sandbox.listCodeContexts()).every(({ id }) => id !== context.id))
  for (const call of [() => run('1', { context }), () => sandbox.restartCodeContext(context.id), () => sandbox.removeCodeContext(context)]) {
    await refused(call, NotFoundError, /there is no context/)
  }
})

test('a restart or a removal ends the running cell, and no other context waits for it', async () => {
  const context = await sandbox.createCodeContext()
  for (const [method, word] of [['restartCodeContext', /restarted/], ['removeCodeContext', /removed/]]) {
    const [execution] = await hold(sandbox, { context })
    await assert.rejects(run('print("waited")', { context, timeoutMs: 50 }), TimeoutError)
    assert.equal(await value('1'), '1')
    await sandbox[method](context)
    assert.match((await execution).error.value, word)
  }
})

test('a default context that was removed is made again', async () => {
  await run('x=1', { language: 'bash' })
  await sandbox.removeCodeContext((await sandbox.listCodeContexts()).find(({ language }) => language === 'bash'))
  assert.deepEqual((await run('echo "[$x]"', { language: 'bash' })).logs.stdout, ['[]\n'])
})

test('what cannot be done is refused by name', async () => {
  for (const language of ['r', 'java']) {
    await refused(run('1', { language }), NotFoundError, new RegExp(`'${language}' is not supported`))
    await refused(sandbox.createCodeContext({ language }), NotFoundError, /use python, javascript/)
  }
  await refused(sandbox.createCodeContext({ cwd: '/no/such' }), NotFoundError, /\/no\/such is not a directory/)
  await refused(run('1', { language: 'python', context: { id: 'a' } }), InvalidArgumentError, /not both/)
  await refused(run('#'.repeat(9 << 20)), SandboxError, /413/)
  assert.match((await failure('#'.repeat(3 << 20))).value, /over 2 MiB/)
  assert.match((await failure('1', { envs: { 'A=B': '' } })).value, /'A=B' in envs/)
  assert.match((await failure('1', { envs: { A: '\0' } })).value, /NUL/)
  assert.equal(await value(`len("${'é'.repeat(1_000_000)}")`), '1000000')
})

test('TypeScript runs, or its refusal says what to install', async () => {
  const outcome = await value('const n: number = 1; n', { language: 'typescript' }).catch((error) => error)
  if (outcome !== '1') assert.match(String(outcome), /NotFoundError.*npm install typescript/)
})

test('there is a limit to contexts', async () => {
  const made = await Promise.allSettled(Array.from({ length: 33 }, () => sandbox.createCodeContext({ language: 'bash' })))
  assert.deepEqual(made.flatMap(({ reason }) => reason?.message ?? []), ['429 Too Many Requests'])
  await Promise.all(made.map(({ value }) => value && sandbox.removeCodeContext(value)))
})

test('state lasts through a pause and a new connection, and a kill ends the running cell', async (t) => {
  const box = await new E2B({}).Sandbox.create()
  t.after(() => box.kill())
  await box.runCode('x = 41')
  await box.pause()
  await refused(box.runCode('x', { requestTimeoutMs: 0 }), TimeoutError, /paused/)
  const again = await Sandbox.connect(box.sandboxId)
  assert.equal((await again.runCode('x + 1')).text, '42')

  const [execution] = await hold(again)
  await box.kill()
  await refused(execution, TimeoutError, /killed while the request was in progress/)
  await assert.rejects(box.listCodeContexts(), TimeoutError)
})
