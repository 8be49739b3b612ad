// What the tests of templates share.
import fs from 'node:fs'
import path from 'node:path'
import { Template } from 'e2b'

export const login = { username: process.env.REGISTRY_USER, password: process.env.REGISTRY_PASSWORD }

/** Writes files to a new directory, and returns it. */
export function context(files) {
  const dir = fs.mkdtempSync(path.resolve('context-'))
  for (const [name, text] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(dir, name)), { recursive: true })
    fs.writeFileSync(path.join(dir, name), text)
    fs.chmodSync(path.join(dir, name), name.endsWith('.sh') ? 0o755 : 0o644)
  }
  return dir
}

/** Builds, and returns the SDK's answer with the log as text. */
export async function build(template, name, options = {}) {
  const lines = []
  const info = await Template.build(template, name, { ...options, onBuildLogs: (entry) => lines.push(entry.message) })
  return { ...info, log: lines.join('\n') }
}
