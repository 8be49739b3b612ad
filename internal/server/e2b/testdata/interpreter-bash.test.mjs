import assert from 'node:assert/strict'
import { test } from 'node:test'
import { cells } from './interpreter-rig.mjs'

const { abandon, attempt, failure, printed, run } = cells('bash')
const intact = async () => assert.deepEqual((await run('show')).logs, { stdout: ['1 b /tmp\n'], stderr: [] })

/** Runs a cell that must end with that status before it prints, and leave the state. */
async function stops(code, status) {
  const { error, logs } = await attempt(`${code}\necho went on`)
  assert.deepEqual([error?.name, error?.value, logs.stdout], ['ExitStatus', String(status), []], code)
  await intact()
}

test('variables, functions and the directory last', async () => {
  assert.equal(await printed('pwd; x=1; declare -A map=([a]=b); show() { echo "$x ${map[a]} $PWD"; }; cd /tmp'), '/home/user\n')
  await intact()
  assert.deepEqual((await run('cat; cat <<END\né!!\nEND\nsleep 0 & wait; echo oh >&2')).logs, { stdout: ['é!!\n'], stderr: ['oh\n'] })
  await run('exec >/dev/null 3>&1 9>&1; PS1=x PROMPT_COMMAND=:')
  await intact()
})

test('the last status is an error unless it is 0', async () => {
  assert.deepEqual({ ...(await failure('false\ntrue\n(exit 3)')) }, { name: 'ExitStatus', value: '3', traceback: 'line 3: (exit 3)\nExitStatus: 3\n' })
  assert.equal(await printed('false; echo $(exit 2) $?; exit; echo went on'), '2\n')
})

test('exit and syntax errors end only the cell', async () => {
  await stops('leave() { for i in 1 2; do exit 7; done; }; leave', 7)
  await stops('builtin exit 8', 8)
  await stops('if then', 2)
  await stops('echo "open', 2)
  await stops(': ${unset?}', 1)
})

test('so does set -e', async () => {
  await stops('set -euo pipefail; false | true', 1)
  await stops('inner() { false; echo went on; }; inner', 1)
  await stops('echo $unset', 1)
  await stops('if then', 2)
  await run('false || set +euo pipefail')
})

test('variables of a call last for that call', async () => {
  const OWN = `it's $(x)\n"!"`
  assert.equal(await printed('printenv SHARED OWN x', { envs: { SHARED: 'a', OWN, x: '2' } }), `a\n${OWN}\n2\n`)
  assert.equal(await printed('printenv SHARED OWN x; echo "${OWN-none}"'), 'from create\nnone\n')
  await intact()
})

test('a timeout ends the cell and leaves the state', async () => {
  for (const wait of ['sleep 600', 'while :; do :; done']) {
    await abandon(`echo begun; ${wait}; cd /`, { envs: { x: '2' } })
    await intact()
  }
})

test('a shell that is replaced is reported, and the next call works', async () => {
  assert.equal((await failure('exec true')).name, 'DeadKernelError')
  assert.equal(await printed('echo "[$x]"'), '[]\n')
})
