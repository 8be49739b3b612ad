// Names, tags and each method of Template, with every version of the SDK.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { Sandbox, Template, waitForFile } from 'e2b'
import { create, eventually, fails, older, sh } from './rig.mjs'
import { build, context } from './templaterig.mjs'

const writing = (text) => Template().fromTemplate('base').runCmd(`echo ${text} > text`)

describe('templates', { concurrency: 2 }, () => {
  test('names and tags', async (t) => {
    const textOf = async (name) => sh(await create(t, name), 'cat text')
    const tags = async () => (await Template.getTags(one.templateId)).map((tag) => `${tag.tag} ${tag.buildId}`).sort()
    assert.equal(await Template.exists('Team/My_App'), false)
    const one = await build(writing('one'), 'Team/My_App:V1.0', { tags: ['stable'] })
    assert.deepEqual([one.templateId, one.tags], ['team/my_app', ['v1.0', 'stable']])
    await fails(Sandbox.create('team/my_app'), 'SandboxError', /no template/)
    const two = await Template.build(writing('two'), { alias: 'team/my_app' })
    assert.deepEqual(await Promise.all(['team/my_app', 'default/TEAM/my_app:stable', `team/my_app:${one.buildId}`].map(textOf)), ['two', 'one', 'one'])
    assert.deepEqual(await Promise.all(['Team/My_App', 'team/my_app:stable', 'team/my_app:v2', 'my_app', 'base'].map((name) => Template.exists(name))), [true, true, false, false, true])
    assert.equal(await Template.aliasExists('team/my_app'), true)

    assert.deepEqual(await Template.assignTags('team/my_app', ['stable', 'v2']), { buildId: two.buildId, tags: ['stable', 'v2'] })
    assert.deepEqual(await tags(), [`default ${two.buildId}`, `stable ${two.buildId}`, `v1.0 ${one.buildId}`, `v2 ${two.buildId}`])
    await Template.removeTags('team/my_app', ['v1.0', 'v2', 'absent'])
    assert.deepEqual(await tags(), [`default ${two.buildId}`, `stable ${two.buildId}`])
    assert.equal(await Template.exists(`team/my_app:${one.buildId}`), false)

    await fails(Template.assignTags('team/my_app:v9', 'x'), 'TemplateError', /404.*no template/)
    await fails(Template.assignTags('team/my_app', 'a b'), 'TemplateError', /the tag "a b" is not valid/)
    await fails(Template.removeTags('absent', 'x'), 'TemplateError', /no template/)
    await fails(Template.getTags('absent'), 'TemplateError', /no template/)
  })

  test('a Dockerfile, in the background', async (t) => {
    const dockerfile = 'FROM e2bdev/base\nARG WHO=user\nENV WORD=hello TO=/opt\nCOPY --chown=$WHO in.txt ${TO}/\nRUN echo $WORD $(whoami) $(pwd) >> /opt/in.txt\nUSER $WHO\nWORKDIR $HOME/app\n'
    const template = Template({ fileContextPath: context({ 'in.txt': 'copied ' }) }).fromDockerfile(dockerfile).setStartCmd('touch up', waitForFile('up'))
    const started = await Template.buildInBackground(template, 'docker')
    const status = await eventually('it ends', async () => {
      const status = await Template.getBuildStatus(started)
      return !['waiting', 'building'].includes(status.status) && status
    })
    assert.deepEqual([status.status, status.reason, status.buildID], ['ready', undefined, started.buildId])
    assert.deepEqual((await Template.getBuildStatus(started, { logsOffset: 2 })).logEntries, status.logEntries.slice(2))
    assert.equal(await sh(await create(t, 'docker'), 'cat /opt/in.txt; stat -c %U /opt/in.txt; whoami; ls $PWD/*'), 'copied hello root /\nuser\nuser\n/home/user/app/up')
    await fails(Template.getBuildStatus({ ...started, buildId: 'absent' }), 'BuildError', /there is no build/)
  })

  test('refusals', async () => {
    for (const [template, name, options, message] of [
      [writing('x'), 'a b', {}, /the name "a b" is not valid/],
      [writing('x'), '../x', {}, /not valid/],
      [writing('x'), 'default/default/x', {}, /not valid/],
      [writing('x'), 'x:', {}, /the tag "" is not valid/],
      [writing('x'), 'base', {}, /Paddock's own/],
      [writing('x'), 'x', { cpuCount: 0 }, /cpuCount/],
      [writing('x'), 'x', { memoryMB: 1 }, /64M/],
      [writing('x'), 'x', { memoryMB: 1.5 }, /memoryMB/],
      [Template().fromTemplate('absent'), 'x', {}, /no template "absent"/],
      [Template().fromImage('Not An Image'), 'x', {}, /not the name of an image/],
      [Template().fromAWSRegistry('localhost:1/x', { accessKeyId: 'a', secretAccessKey: 'b', region: 'c' }), 'x', {}, /does not support fromAWSRegistry/],
      [Template().fromTemplate('mcp-gateway').addMcpServer('exa'), 'x', {}, /does not support E2B's template mcp-gateway/],
      [Template().fromTemplate('devcontainer').betaDevContainerPrebuild('/x').betaSetDevContainerStart('/x'), 'x', {}, /does not support E2B's template devcontainer/],
      [writing('x').setUser('a:b:c\nroot'), 'x', {}, /step 2 .* is not a user/],
      [writing('x').setEnvs({ 'A=B': 'c' }), 'x', {}, /step 2 .* is not valid/],
      [writing('x').setWorkdir(''), 'x', {}, /step 2: it is empty/],
      [writing('x').runCmd('x'.repeat(70_000)), 'x', {}, /more than 64K/],
      [Array(200).fill().reduce((x) => x.runCmd('true'), writing('x')), 'x', {}, /the limit is 200/],
      ...(older ? [] : [[writing('x'), 'x', { minFreeDiskMb: -1 }, /minFreeDiskMb/]]),
    ]) {
      await fails(build(template, name, options), 'BuildError', message)
    }
    await fails(build(writing('x'), 'x', { apiKey: 'e2b_00' }), 'AuthenticationError')
  })
})
