// The test's own internet echoes on port 80 of every name, and on port 7 of ADDRESS.
import assert from 'node:assert/strict'
import http from 'node:http'
import { test } from 'node:test'
import { ALL_TRAFFIC } from 'e2b'
import { create, eventually, fails, sh } from './rig.mjs'

const { ADDRESS, OPENED } = process.env

async function reached(sandbox) {
  const probe = `import socket, sys
for host, port in ('one.test', 80), ('two.test', 80), ('${ADDRESS}', 7):
    try: socket.create_connection((host, port), 20).close(); print(host)
    except OSError: pass`
  return (await sh(sandbox, 'python3 -c "$PROBE" | xargs', { envs: { PROBE: probe } })).replace(ADDRESS, 'address')
}

// Node does not take every name beneath localhost for loopback.
function visit(host, headers = {}) {
  return new Promise((resolve, reject) => http.get({ host: '127.0.0.1', port: host.split(':')[1], headers: { host, ...headers } }, async (answer) => {
    resolve({ status: answer.statusCode, text: (await answer.toArray()).join('') })
  }).on('error', reject))
}

async function serve(sandbox, ...ports) {
  const server = `import http.server, sys, threading
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self): self.send_response(200); self.end_headers(); self.wfile.write(str(self.headers).encode())
for port in sys.argv[1:]: threading.Thread(target=http.server.HTTPServer(('127.0.0.1', int(port)), Echo).serve_forever).start()
print(flush=True)`
  const handle = await sandbox.commands.run(`python3 -c "$SERVER" ${ports.join(' ')}`, { envs: { SERVER: server }, background: true, timeoutMs: 0 })
  await eventually('it listens', () => handle.stdout)
  await handle.disconnect()
}

test('egress is closed until a rule opens it', { skip: Boolean(OPENED) }, async (t) => {
  const sandbox = await create(t, { allowInternetAccess: true, network: { denyOut: ['192.0.2.0/24'] } })
  assert.equal(await reached(sandbox), '')
  await sandbox.updateNetwork({ allowOut: ['one.test', ADDRESS], denyOut: [ALL_TRAFFIC] })
  assert.equal(await reached(sandbox), 'one.test address')
  assert.deepEqual((await sandbox.getInfo()).network.allowOut, ['one.test', ADDRESS])
  await fails(sandbox.updateNetwork({ allowOut: ['two.test', '10.0.0.1'] }), 'SandboxError', /host_network/)
  assert.equal(await reached(sandbox), 'one.test address', 'a refusal changes nothing')
  await sandbox.updateNetwork({ allowOut: ['two.test'] })
  assert.equal(await reached(sandbox), 'two.test')
  await sandbox.updateNetwork({})
  assert.equal(await reached(sandbox), '')
})

test('where the operator opens it, the caller can close it', { skip: !OPENED }, async (t) => {
  const sandbox = await create(t, { network: { denyOut: ['10.0.0.0/8', '169.254.169.254'] } })
  assert.deepEqual([await reached(sandbox), (await sandbox.getInfo()).allowInternetAccess], ['one.test two.test address', true])
  await fails(sandbox.updateNetwork({ denyOut: [ADDRESS] }), 'SandboxError', /denyOut of only/)
  await sandbox.updateNetwork({ allowOut: ['one.test'], denyOut: ({ allTraffic }) => [allTraffic] })
  assert.equal(await reached(sandbox), 'one.test')
  assert.equal(await reached(await create(t, { allowInternetAccess: false })), '')
})

test('getHost leads to a port, and a visit wakes the sandbox', { skip: Boolean(OPENED) }, async (t) => {
  const sandbox = await create(t, { lifecycle: { onTimeout: 'pause', autoResume: true }, network: { maskRequestHost: 'localhost:${PORT}' } })
  await serve(sandbox, 8000, 49999)
  await sandbox.pause()
  assert.match((await visit(sandbox.getHost(8000))).text, /^Host: localhost:8000$/m)
  assert.equal((await visit(sandbox.getHost(8001))).status, 502)
  assert.equal((await visit(sandbox.getHost(49999))).status, 401, 'the code interpreter is no preview')
})

test('without public traffic a visit takes the sandbox\'s own token', { skip: Boolean(OPENED) }, async (t) => {
  const sandbox = await create(t, { network: { allowPublicTraffic: false } })
  await serve(sandbox, 8000)
  const [child] = await sandbox.fork({ timeoutMs: 300_000 })
  const as = (token) => ({ 'e2b-traffic-access-token': token })
  for (const [one, other] of [[sandbox, child], [child, sandbox]]) {
    const { status, text } = await visit(one.getHost(8000), as(one.trafficAccessToken))
    assert.deepEqual([status, text.includes(one.trafficAccessToken)], [200, false])
    for (const headers of [{}, as(other.trafficAccessToken)]) assert.equal((await visit(one.getHost(8000), headers)).status, 401)
  }
  await sandbox.pause()
  assert.deepEqual([(await visit(sandbox.getHost(8000), as(sandbox.trafficAccessToken))).status, (await sandbox.getInfo()).state], [503, 'paused'])
})
