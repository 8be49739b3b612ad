import assert from 'node:assert/strict'
import { test } from 'node:test'
import { cells, sandbox } from './interpreter-rig.mjs'

const { abandon, failure, printed, run, sequence, value } = cells('javascript')

test('declarations last, and may be made again', async () => {
  await run('const a = twice(1), { b, c: [d = 3] } = { b: 2, c: [] }\nlet e = 4\nclass F {}\nfunction twice(n) { return n * 2 }\nfor (var g of [5]) { var h = g; let inner }')
  assert.equal(await value('[a, b, d, e, F.name, g, h, typeof inner].join();'), '2,2,3,4,F,5,5,undefined')
  await run('let a = 10, e\nfunction b() { return twice(a) }')
  assert.equal(await value('export const twice = (n) => n * 3, crypto = "mine"\n;[b(), e, crypto].join()'), '30,,mine')
})

test('results', async () => {
  const { results } = await run(`
    display({ 'image/png': Buffer.from('png'), 'text/html': '<b>' }, { raw: true })
    display({ [Symbol.for('Jupyter.display')]: () => ({ 'text/markdown': '# m' }) })
    display([1n])
    Promise.resolve({ a: ['é'] })`)
  assert.deepEqual(results.map((r) => r.formats()), [['html', 'png'], ['markdown'], [], ['json']])
  assert.deepEqual([results[0].png, results[3].json, results[3].text], [btoa('png'), { a: ['é'] }, "{ a: [ 'é' ] }"])
  assert.deepEqual((await run('{ a: 1 }')).results[0].json, { a: 1 })
  assert.deepEqual((await run('undefined')).results, [])
})

test('output is in order with results and subprocesses', async () => {
  const code = `console.log('x'.repeat(200_000)); display(1); await null; require('child_process').execSync('echo child', { stdio: 'inherit' }); 2`
  assert.equal(await sequence(code), `${'x'.repeat(200_000)}\n[1]child\n[2]`)
  assert.deepEqual((await run('console.error("é")')).logs, { stdout: [], stderr: ['é\n'] })
})

test("modules come from the context's directory", async () => {
  await sandbox.files.write([
    { path: 'app/node_modules/old/index.js', data: 'exports.n = 1' },
    { path: 'app/new.mjs', data: 'export const n = 2; export default 3' },
    { path: 'app/child.cjs', data: 'console.log("child")' },
  ])
  const options = { language: undefined, context: await sandbox.createCodeContext({ language: 'js', cwd: '/home/user/app' }) }
  await run(`import three, { n as two } from './new.mjs'\nimport * as all from 'old'`, options)
  assert.equal(await value(`[require('old').n, (await import('./new.mjs')).n, three, two, all.n, import.meta.dirname].join()`, options), '1,2,3,2,1,/home/user/app')
  assert.equal(await printed(`await new Promise((done) => require('child_process').fork('child.cjs').on('exit', () => done()))`, options), 'child\n')
  assert.match((await failure(`import { none } from './new.mjs'`, options)).value, /no export named 'none'/)
  assert.match((await failure(`require('old')`)).value, /Cannot find module 'old'/)
})

test("a traceback has the cells' lines and nothing of the kernel's", async () => {
  await run('// a comment\nfunction fail() {\n  throw new RangeError("far")\n}')
  const error = await failure('await null\nfail()')
  assert.deepEqual([error.name, error.value], ['RangeError', 'far'])
  assert.equal(error.traceback.replace(/cell \d+/g, 'cell'), 'RangeError: far\n    at fail (<cell>:3)\n        throw new RangeError("far")\n    at <cell>:2\n        fail()\n')
  assert.match((await failure('1\nlet = = 2')).traceback, /^SyntaxError: .*\n {4}at <cell \d+>:2\n {8}let = = 2\n$/)
  assert.equal((await failure('throw "text"')).value, 'text')
  assert.match((await run('void Promise.reject(new Error("unheard"))')).logs.stderr.join(''), /Uncaught \(in promise\) Error: unheard/)
})

test('variables of a call last for that call', async () => {
  const code = '`${process.env.SHARED} ${process.env.OWN}`'
  assert.equal(await value(code, { envs: { SHARED: 'a', OWN: 'b' } }), 'a b')
  assert.equal(await value(code), 'from create undefined')
})

test('a timeout ends the cell and leaves the state', async () => {
  await abandon('console.log("begun"); while (true);')
  await abandon('console.log("begun"); await new Promise((go) => (globalThis.go = go)); console.log("went on")')
  assert.equal(await printed('go(); await new Promise(setImmediate); console.log(a)'), '10\n')
})

test('a kernel that exits is replaced', async () => {
  assert.match((await failure('process.exit(4)')).value, /exited with status 4/)
  assert.equal(await value('typeof a'), 'undefined')
})
