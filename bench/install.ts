// What the tarball takes on disk in an empty project, and how soon its command answers beside a Node that does nothing.
// npm run bench -- install
import { execFileSync } from 'node:child_process';
import { readdir, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { at, range, sum } from '../src/core/arrays.js';
import { quantile } from './lib/figures.js';
import { inTemporaryFolder, runBenchmark } from './lib/running.js';

const STARTS = 21;

function npm(cwd: string, ...args: string[]): string {
  return execFileSync('npm', [...args, '--prefix', cwd], {
    cwd,
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 'inherit'],
  });
}

function medianMs(...args: string[]): number {
  const times = range(STARTS).map(() => {
    const start = performance.now();
    execFileSync(process.execPath, args);
    return performance.now() - start;
  });
  return Math.round(quantile(times, 0.5));
}

async function measureIn(project: string): Promise<object> {
  const root = fileURLToPath(new URL('..', import.meta.url));
  const packed = npm(root, 'pack', '--ignore-scripts', '--silent', '--pack-destination', project);
  await writeFile(join(project, 'package.json'), '{}');
  npm(project, 'install', '--no-audit', '--no-fund', join(project, at(packed.trim().split('\n').reverse(), 0)));
  const modules = join(project, 'node_modules');
  const entries = await readdir(modules, { recursive: true, withFileTypes: true });
  const files = entries.filter((entry) => entry.isFile()).map(({ parentPath, name }) => stat(join(parentPath, name)));
  return {
    benchmark: 'install',
    node: process.versions.node,
    megabytes: Math.round(sum((await Promise.all(files)).map(({ size }) => size)) / 1e6),
    helpMs: medianMs(join(modules, 'seasoned/dist/cli/main.js'), '--help'),
    bareNodeMs: medianMs('--eval', ''),
  };
}

await runBenchmark(() => inTemporaryFolder(measureIn));
