import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { after, test } from 'node:test'
import { Sandbox, Secret } from 'e2b'
import { create, fails, sh } from './rig.mjs'

// What only the daemon decides is tested with one version of the SDK.
const once = process.env.FIRST_SDK === 'true' ? test : () => {}

const api = 'api.example.com'
const set = (headers) => [{ transform: { headers } }]
const bearer = (token) => set({ Authorization: `Bearer ${token}` })
const allowOut = ['example.com', '*.example.com']

/** Returns the header Authorization as the sandbox sees it repeated, and as the server got it. */
async function ask(sandbox, url = `https://${api}`, flags = '') {
  const [seen, hex] = (await sh(sandbox, `curl -sS --fail-with-body ${flags} ${url}`)).split('\n')
  return { seen, got: Buffer.from(hex, 'hex').toString() }
}
const got = async (...args) => (await ask(...args)).got
const denial = async (sandbox) => (await fails(ask(sandbox), 'CommandExitError')).stdout

const sandbox = await Sandbox.create({ network: { allowOut, rules: { 'API.example.com': bearer('the first value') } } })
after(() => sandbox.kill())
const replace = (rules) => sandbox.updateNetwork({ allowOut, rules })

test('a header goes to its host alone, over TLS, and is masked', async () => {
  assert.deepEqual(await ask(sandbox, undefined, '-H "Authorization: forged"'), { seen: '*'.repeat(22), got: 'Bearer the first value' })
  assert.deepEqual(await ask(sandbox, 'https://other.example.com', '-H "Authorization: its own"'), { seen: 'its own', got: 'its own' })
  assert.equal(await got(sandbox, `http://${api}`), '')
  assert.deepEqual((await sandbox.getInfo()).network.rules, { [api]: set({ Authorization: '***' }) })
})

once('rules hold across a pause, and in a fork', async (t) => {
  await sandbox.pause()
  await sandbox.connect()
  assert.equal(await got(sandbox), 'Bearer the first value')
  const [child] = await sandbox.fork({ timeoutMs: 300_000 })
  t.after(() => child.kill())
  await replace({ [api]: bearer('the second value') })
  assert.deepEqual([await got(sandbox), await got(child)], ['Bearer the second value', 'Bearer the first value'])
})

test('the narrowest host counts, and its last rule', async () => {
  await replace({ '*.example.com': bearer('for any name'), 'bare.example.com': [{}], [api]: [...bearer('the earlier'), { transform: () => ({ headers: { authorization: 'the later one' } }) }] })
  for (const [host, wanted] of [[api, 'the later one'], ['other.example.com', 'Bearer for any name'], ['bare.example.com', ''], ['example.com', '']]) assert.equal(await got(sandbox, `https://${host}`), wanted)
})

once('a short value is set, and not masked', async () => {
  await replace({ [api]: set({ Authorization: 'demo' }) })
  assert.deepEqual(await ask(sandbox), { seen: 'demo', got: 'demo' })
})

test('a rule opens nothing, and an update without it clears it', async () => {
  await sandbox.updateNetwork({ rules: { [api]: bearer('never sent') } })
  await fails(ask(sandbox), 'CommandExitError', /exit status 7/)
  await sandbox.updateNetwork({ allowOut })
  assert.equal(await got(sandbox), '')
  assert.equal((await sandbox.getInfo()).network.rules, undefined)
})

test('a placeholder follows its secret', async () => {
  await Secret.create('Key', 'one value')
  await replace({ [api]: bearer(Secret.fill('Key')) })
  assert.deepEqual(await ask(sandbox), { seen: '*'.repeat(16), got: 'Bearer one value' })
  await Secret.update('key', 'another value')
  assert.equal(await got(sandbox), 'Bearer another value')
  await Secret.destroy('key')
  assert.match(await denial(sandbox), /the stored secret key was removed/)
  await Secret.create('key', 'a third value')
  assert.equal(await got(sandbox), 'Bearer a third value')
})

once('a bound secret goes only where it is bound, and cannot be guessed', async () => {
  for (const guess of ['1234567th', '1234567tX']) {
    await replace({ [api]: set({ Authorization: `1234567${Secret.fill('BOUND')}`, 'X-Guess': guess }) })
    assert.deepEqual(await ask(sandbox), { seen: '1234567' + '*'.repeat(15), got: '1234567the bound value' })
  }
  for (const host of ['other.example.com', '*.example.com', `*.${api}`]) await fails(replace({ [host]: bearer(Secret.fill('BOUND')) }), 'SandboxError', /BOUND is bound to api.example.com/)
  await fails(replace({ 'git.example.com': bearer(Secret.fill('FOR_GIT')) }), 'SandboxError', /FOR_GIT is bound to git.example.com\/acme\/app/)
  await fails(replace({ [api]: set({ 'User-Agent': Secret.fill('BOUND') }) }), 'SandboxError', /User-Agent/)
})

test('what cannot be kept is refused by name, and changes nothing', async () => {
  const value = 'a value to keep quiet'
  await replace({ [api]: bearer('the last value') })
  const many = (count, entry) => Object.fromEntries(Array.from({ length: count }, (_, i) => entry(i)))
  for (const [rules, message] of [
    ...['Host', 'Content-Length', 'Transfer-Encoding', 'Connection'].map((name) => [{ [api]: set({ [name]: value }) }, new RegExp(`the header ${name}`)]),
    [{ [api]: set({ [`X-Key: ${value}`]: value }) }, /a header's name/],
    [{ [api]: bearer(`${value}\r\nHost: other.example.com`) }, /one line/],
    [{ [api]: bearer(value.repeat(1000)) }, /16384 bytes/],
    [(await sandbox.getInfo()).network.rules, /which getInfo gives/],
    [{ [api]: set(many(65, (i) => [`X-${i}`, value])) }, /limit is 64/],
    [many(65, (i) => [`h${i}.example.com`, []]), /limit is 64/],
    [{ [api]: bearer(Secret.fill('BOUND').repeat(5)) }, /more than 4 secrets/],
    [{ [api]: bearer(value + Secret.fill('absent')) }, /no secret absent/],
    [{ [api]: bearer(Secret.fill(value)) }, /no secret of that name/],
    [{ [api]: bearer('${e2b.secrets.' + value) }, /Secret.fill/],
    [{ [api]: bearer(value + '${e2b.identity.tokens.aws}') }, /iam tokens/],
    [{ [api]: [{ transform: { body: value } }] }, /"body"/],
    [{ '*': bearer(value) }, /host "\*"/],
    [{ [api]: bearer(value), [api.toUpperCase()]: bearer(value) }, /two spellings/],
  ]) {
    for (const call of [() => Sandbox.create({ network: { rules } }), () => sandbox.updateNetwork({ allowOut: ['new.example.org'], rules })]) {
      assert.ok(!(await fails(call, 'SandboxError', message)).message.includes(value))
    }
  }
  await fails(sandbox.updateNetwork({ allowOut: ['10.0.0.1'], rules: { [api]: bearer(value) } }), 'SandboxError', /host_network/)
  await fails(Sandbox.create({ iam: { tokens: { aws: Secret.iamToken({ audience: 'a', tokenType: 'JWT-SVID' }) } } }), 'SandboxError', /iam/)
  assert.deepEqual((await sandbox.getInfo()).network.allowOut, allowOut)
  assert.equal(await got(sandbox), 'Bearer the last value')
})

once("the manual's example", async (t) => {
  const [, example] = readFileSync(process.env.MANUAL, 'utf8').match(/```js\n(.*?)```/s)
  process.env.API_KEY = 'from the manual'
  const run = new (async () => {}).constructor('Sandbox', 'Secret', `${example}; return sandbox`)
  assert.equal(await got(await run({ create: (options) => create(t, options) }, Secret)), 'Bearer from the manual')
})
