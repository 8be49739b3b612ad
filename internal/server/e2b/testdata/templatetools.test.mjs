// The helpers that run a tool of base. The operator allows allowed.test alone.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { Template, waitForProcess, waitForTimeout, waitForURL } from 'e2b'
import { create, fails, older, sh } from './rig.mjs'
import { build } from './templaterig.mjs'

describe('tools', { concurrency: 2 }, () => {
  test("steps have the operator's egress, and no more", async () => {
    const { log } = await build(Template().runCmd('curl -sS http://allowed.test/'), 'fetched')
    assert.match(log, /\nthe page\n/)
    await fails(build(Template().runCmd('curl -fsS http://denied.test/'), 'fetched'), 'BuildError', /step 1 .*denied\.test/)
  })

  test('installers are commands', async (t) => {
    const fake = `for tool in pip npm bun apt-get; do printf '#!/bin/sh\\necho "$(whoami) \${0##*/} $*"\\n' > /usr/local/sbin/$tool; chmod +x /usr/local/sbin/$tool; done`
    const template = Template().runCmd(fake, { user: 'root' }).pipInstall('a').npmInstall('b').bunInstall('c', { g: true }).aptInstall('d')
      .runCmd('git init -q source && git -C source -c user.name=a -c user.email=a@a commit -q --allow-empty -m first').gitClone('source', 'clone').setReadyCmd(waitForTimeout(1000))
    const { log } = await build(template, 'tools', older ? {} : { minFreeDiskMb: 1024 })
    assert.match(log, /root pip install a\n[^]*user npm install b\n[^]*root bun install -g c\n[^]*root apt-get install -y d\n/)
    assert.equal(await sh(await create(t, 'tools'), 'git -C clone log --format=%s'), 'first')
  })

  test('ready commands', async (t) => {
    await build(Template().setStartCmd('exec python3 -m http.server 8000', waitForURL('http://localhost:8000/')), 'web')
    await build(Template().fromTemplate('web').runCmd('echo new > index.html'), 'inherits')
    const sandbox = await create(t, 'inherits', { envs: { WORD: 'old' } })
    assert.equal(await sh(sandbox, 'curl -s localhost:8000'), 'new')

    const { snapshotId } = await sandbox.createSnapshot()
    await build(Template().fromTemplate(snapshotId).setEnvs({ WORD: 'new' }).setStartCmd('[ $WORD = new ] && exec tail -f /dev/null', waitForProcess('tail')), 'process')
  })

  test('a log is bounded', async () => {
    const { log } = await build(Template().runCmd('yes | head -n 30000').runCmd('true'), 'loud')
    assert.ok(log.split('\n').length < 10_100)
    assert.match(log, /the log is full[^]*step 2/)
  })
})
