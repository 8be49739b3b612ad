import { Sandbox } from 'e2b'

const sandbox = await Sandbox.create({ timeoutMs: 60_000 })
try {
  await sandbox.files.write('hello.py', 'print("hello from", __file__)')
  const { stdout } = await sandbox.commands.run('python3 hello.py')
  console.log(stdout.trim())
} finally {
  await sandbox.kill()
}
