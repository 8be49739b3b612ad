import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Secret } from 'e2b'
import { create, fails, sh } from './rig.mjs'

const value = 'a value to keep quiet'

test('a secret is made, read, updated and destroyed', async () => {
  const made = await Secret.create('My-Key', value, { metadata: { team: 'a' } })
  assert.deepEqual([made.name, made.version, made.metadata, made.updatedAt], ['my-key', 1, { team: 'a' }, made.createdAt])
  assert.match(made.secretId, /^sec_/)
  assert.ok(Math.abs(made.createdAt - Date.now()) < 60_000)
  for (const ref of ['my-key', 'MY-KEY', made.secretId]) assert.deepEqual(await Secret.getInfo(ref), made)
  await fails(Secret.create('MY-key', value), 'SecretError', /already a secret my-key/)
  const second = await Secret.update(made.secretId, value)
  assert.deepEqual({ ...second, updatedAt: 0 }, { ...made, version: 2, updatedAt: 0 })
  assert.deepEqual((await Secret.update('my-key', value, { metadata: {} })).metadata, {})
  assert.deepEqual([await Secret.exists('my-key'), await Secret.destroy('my-key'), await Secret.exists('my-key'), await Secret.destroy('my-key')], [true, true, false, false])
  await fails(Secret.getInfo(made.secretId), 'SecretNotFoundError')
  await fails(Secret.update('my-key', value), 'SecretNotFoundError')
})

test('the list comes in pages', async () => {
  for (const name of ['kept', 'b.1', 'a']) await Secret.create(name, value)
  const pages = []
  for (const list = Secret.list({ limit: 3 }); list.hasNext; ) pages.push((await list.nextItems()).map((secret) => secret.name))
  assert.deepEqual(pages, [['BOUND', 'a', 'b.1'], ['kept']])
  await fails(Secret.list({ limit: 101 }).nextItems(), 'SecretError', /limit/)
})

test('a bound secret can be seen, and not changed', async () => {
  const before = await Secret.getInfo('BOUND')
  await fails(Secret.update('BOUND', value), 'SecretError', /bound to its hosts/)
  await fails(Secret.destroy('BOUND'), 'SecretError', /bound to its hosts/)
  for (const name of ['BOUND', 'bound']) await fails(Secret.create(name, value), 'SecretError', /already a secret BOUND/)
  assert.deepEqual(await Secret.getInfo(before.secretId), before)
})

test('bad input is refused, and no value is quoted', async () => {
  const large = Object.fromEntries([...'abcdefghi'].map((key) => [key, 'x'.repeat(1000)]))
  for (const [message, ...args] of [
    ...['', value, 'sec_1', '..', 'a/b', 'x'.repeat(129)].map((name) => [/a secret's name/, name, value]),
    ...['', `${value}\nmore`, value.repeat(1000)].map((text) => [/one line of 4 to 16384 bytes/, 'new', text]),
    [/limit is 8192/, 'new', value, { metadata: large }],
  ]) {
    assert.ok(!(await fails(Secret.create(...args), 'SecretError', message)).message.includes(value))
  }
  assert.equal(await Secret.exists('new'), false)
})

test('secrets take a key of their project, and a change takes the scope manage', async () => {
  const [reader, stranger, nobody] = [process.env.READER, process.env.STRANGER, `e2b_${'0'.repeat(40)}`].map((apiKey) => ({ apiKey }))
  assert.deepEqual([await Secret.exists('kept', reader), await Secret.exists('kept', stranger), await Secret.destroy('kept', stranger)], [true, false, false])
  assert.deepEqual(await Secret.list(stranger).nextItems(), [])
  for (const call of [(key) => Secret.create('new', value, key), (key) => Secret.update('kept', value, key), (key) => Secret.destroy('kept', key)]) {
    await fails(call(reader), 'SecretError', /manage/)
    await fails(call(nobody), 'AuthenticationError')
  }
  assert.equal((await Secret.getInfo('kept')).version, 1)
})

test("after a sandbox's first rule, its commands trust the gate", async (t) => {
  const sandbox = await create(t)
  assert.equal(await sh(sandbox, 'echo $SSL_CERT_FILE'), '')
  await sandbox.updateNetwork({ rules: { 'api.example.com': [{ transform: { headers: { Authorization: Secret.fill('kept') } } }] } })
  assert.match(await sh(sandbox, 'echo $SSL_CERT_FILE'), /^\/.paddock\/trust\//)
})
