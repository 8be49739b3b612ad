import assert from 'node:assert/strict'
import { test } from 'node:test'
import { cells, sandbox } from './interpreter-rig.mjs'

const { abandon, attempt, failure, printed, run, sequence, value } = cells('python')

test('the last expression is the main result', async () => {
  const { results, logs } = await run('x = 20\nx + 1\nx * 2')
  assert.deepEqual([results.map((r) => [r.text, r.isMainResult]), logs], [[['40', true]], { stdout: [], stderr: [] }])
  for (const code of ['"é"; x;  # hidden', 'None', 'y = x', '']) assert.deepEqual((await run(code)).results, [])
  assert.equal(await value('_  # shown;'), '40')
  assert.equal(await value('\n    if x:\n        y = "it\'s"\n    y\n  '), "it's")
})

test('output comes while the cell runs, in order with results and subprocesses', async () => {
  const waits = 'import os, time\nprint("no end of line", end="")\nwhile not os.path.exists("/tmp/seen"): time.sleep(0.01)'
  await run(waits, { onStdout: () => sandbox.files.write('/tmp/seen', '') })
  const expected = Array.from({ length: 20 }, (_, i) => `${i}\n[${i}]`).join('')
  assert.equal(await sequence('for i in range(20): print(i); display(i)\nos.system("echo child"); "end"'), `${expected}child\n[end]`)
  const errors = []
  await run('import sys; print("oh", file=sys.stderr)', { onStderr: (message) => errors.push([message.line, message.error]) })
  assert.deepEqual(errors, [['oh\n', true]])
})

test('any character arrives whole', async () => {
  assert.equal(await printed('print("é😀€" * 50_000)'), `${'é😀€'.repeat(50_000)}\n`)
  assert.equal(await printed('os.write(1, b"\\xff\\0\\n");'), '\ufffd\0\n')
})

test("a traceback has the cells' lines and nothing of the kernel's", async () => {
  await run('def divide(n):\n    return 1 / n')
  const seen = []
  const { error, logs } = await attempt('print("before")\ntry: divide(0)\nexcept Exception as e: raise KeyError("k") from e', { onError: (e) => seen.push(e) })
  assert.deepEqual([error.name, error.value, logs.stdout.join(''), seen], ['KeyError', "'k'", 'before\n', [error]])
  assert.match(error.traceback, /line 2, in divide\n {4}return 1 \/ n[^]*ZeroDivisionError[^]*line 3, in <module>\n {4}except Exception/)
  for (const code of ['import asyncio\nawait asyncio.sleep(0)\ndivide(0)', 'class A:\n  def __repr__(self): divide(0)\ndisplay(A())']) {
    const files = (await failure(code)).traceback.match(/File "[^ "]*/g)
    assert.deepEqual([...new Set(files)], ['File "<cell'])
  }
  assert.match((await failure('print("ran")\n1 +')).traceback, /^ {2}File "<cell \d+>", line 2\n {4}1 \+\n.*\nSyntaxError/)
})

test('a cell may await, run a loop of its own, and use multiprocessing', async () => {
  await run('task = asyncio.create_task(asyncio.sleep(0.01, 5))\nawait asyncio.sleep(0)')
  assert.equal(await value('asyncio.run(asyncio.sleep(0, 1))'), '1')
  assert.equal(await value('await task'), '5')
  assert.equal(await value('import multiprocessing\nwith multiprocessing.Pool(1) as pool: halves = pool.map(divide, [2])\nhalves'), '[0.5]')
})

test('variables of a call last for that call', async () => {
  const code = 'os.getenv("SHARED"), os.getenv("OWN")'
  assert.equal(await value(code, { envs: { SHARED: 'a', OWN: 'é' } }), "('a', 'é')")
  assert.equal(await value(code), "('from create', None)")
})

test('objects give their own representations', async () => {
  const [methods, bundle, raw, main] = (
    await run(`
      class Methods:
          def __repr__(self): return "methods"
          def _repr_html_(self): return "<b>é</b>"
          def _repr_markdown_(self): return "# m"
          def _repr_svg_(self): return "<svg/>"
          def _repr_png_(self): return b"png", {"width": 1}
          def _repr_jpeg_(self): return b"jpeg"
          def _repr_pdf_(self): return b"pdf"
          def _repr_latex_(self): return "$x$"
          def _repr_json_(self): return {"a": 1}
          def _repr_javascript_(self): return "f()"
      class Bundle:
          def _repr_mimebundle_(self, include, exclude): return {"text/plain": "bundle", "application/vnd.x+json": [1]}
          def _repr_html_(self): raise ValueError("broken")
      display(Methods(), Bundle())
      display({"text/html": "<i>"}, raw=True)
      {"a": [1, float("nan")]}`)
  ).results
  assert.deepEqual(JSON.parse(JSON.stringify(methods)), {
    text: 'methods', html: '<b>é</b>', markdown: '# m', svg: '<svg/>', png: btoa('png'), jpeg: btoa('jpeg'), pdf: btoa('pdf'), latex: '$x$', json: { a: 1 }, javascript: 'f()',
  })
  assert.deepEqual([bundle.text, bundle.formats(), bundle.extra], ['bundle', ['application/vnd.x+json'], { 'application/vnd.x+json': [1] }])
  assert.deepEqual([raw.html, raw.isMainResult, main.json, main.isMainResult], ['<i>', false, { a: [1, null] }, true])
  assert.deepEqual((await run('display([object()]); Methods')).results.map((r) => r.formats()), [[], []])
})

test('shell lines and magics', async () => {
  assert.equal(await printed(`for n in [1]:\n    !echo {n + 1} $n $SHARED | awk '{print}'`), '2 1 from create\n')
  assert.equal(await value('lines = !printf "a\\nb"; exit 3\nlines, _exit_code'), "(['a', 'b'], 3)")
  assert.equal(await value('text = """\n!not run\n"""\n(7\n% n\n!= 1), text'), "(True, '\\n!not run\\n')")
  assert.equal(await printed('%cd /tmp\n%env V=b c\n%matplotlib inline\n!echo $PWD $V'), '/tmp\nenv: V=b c\n/tmp b c\n')
  assert.equal(await printed('%%writefile made.py\nword = "made"'), 'Writing made.py\n')
  const timed = await run('%%time\nimport made\nmade.word')
  assert.match(`${timed.logs.stdout.join('')}${timed.text}`, /Wall time.*\nmade$/)
  const script = await attempt('%%bash\ncat\necho $V\nexit 2')
  assert.deepEqual([script.logs.stdout.join(''), script.error.name], ['b c\n', 'CalledProcessError'])
  for (const [code, name] of [['print("ran")\n%timeit 1', '%timeit'], ['%%capture\nprint("ran")', '%%capture'], ['%matplotlib qt', '%matplotlib qt']]) {
    const { error, logs } = await attempt(code)
    assert.deepEqual([error.name, error.value.includes(`${name} is not supported`), logs.stdout], ['UsageError', true, []])
  }
})

test('what %pip installs can be imported at once', async () => {
  await run(`
    import zipfile
    with zipfile.ZipFile("/tmp/tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "size = 1")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: tiny\\nVersion: 1\\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")`)
  assert.equal(await value('%pip install --no-index /tmp/tiny-1-py3-none-any.whl\nimport tiny\ntiny.size'), '1')
})

test('input, exit and a timeout leave the state', async () => {
  assert.equal((await failure('input("name? ")')).name, 'EOFError')
  assert.equal((await failure('exit(3)')).name, 'SystemExit')
  for (const wait of ['while True: pass', 'await asyncio.sleep(600)', '!sleep 600']) await abandon(`print("begun")\n${wait}`, { envs: { OWN: 'a' } })
  assert.equal(await value('x, os.getenv("OWN")'), '(20, None)')
})

test('a kernel that dies or will not stop is replaced, and says so', async () => {
  for (const [code, how] of [['os._exit(3)', /status 3/], ['import ctypes; ctypes.string_at(0)', /signal 11/]]) {
    const { error, logs } = await attempt(`print("last words", end="")\n${code}`)
    assert.deepEqual([error.name, logs.stdout], ['DeadKernelError', ['last words']])
    assert.match(error.value, how)
  }
  await run('x = 1')
  await abandon('import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); print("begun"); signal.pause()')
  const next = await run('"x" in globals()')
  assert.equal(next.text, 'False')
  assert.match(next.logs.stderr.join(''), /started again with no state.*did not stop/)
})
