import { Sandbox, Template, waitForPort } from 'e2b'

const template = Template()
  .fromBaseImage()
  .setWorkdir('/srv/site')
  .runCmd('echo "<h1>Hello</h1>" > index.html')
  .setStartCmd('python3 -m http.server 8000', waitForPort(8000))

await Template.build(template, 'site', { memoryMB: 512, onBuildLogs: (entry) => console.log(entry.message) })

const sandbox = await Sandbox.create('site') // the server is running already
const { stdout } = await sandbox.commands.run('curl -s localhost:8000')
console.log(stdout.trim())
await sandbox.kill()
