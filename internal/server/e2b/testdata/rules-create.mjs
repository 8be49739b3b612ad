// Leaves a sandbox with a header rule, and prints its id.
import { Sandbox, Secret } from 'e2b'

const { GIVEN, STORED, CONTROL } = process.env
await Secret.create('stored', STORED)
const sandbox = await Sandbox.create({
  envs: { CONTROL },
  network: { allowOut: ['api.example.com'], rules: { 'api.example.com': [{ transform: { headers: { Authorization: `${GIVEN} ${Secret.fill('stored')}` } } }] } },
})
console.log(sandbox.sandboxId)
