import './lib/tether.js';
import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { become, fail, root } from './lib/processes.js';
import { build, installEngine, installPackages } from './lib/setup.js';

const folder = join(root, 'bench');
const names = readdirSync(folder)
  .filter((file) => file.endsWith('.ts'))
  .map((file) => basename(file, '.ts'));
const [name = '', ...args] = process.argv.slice(2);
if (!names.includes(name)) {
  const problem = name ? `There is no benchmark "${name}".` : 'Name a benchmark: `npm run bench -- <name>`.';
  fail(`${problem} Choose from: ${names.join(', ')}.`, 2);
}

await installPackages();
await build();
await installEngine();
const { createJiti } = await import('jiti');
const jiti = createJiti(import.meta.url, { alias: { seasoned: join(root, 'src/index.ts') } });
await become(join(folder, `${name}.ts`), args, (url) => jiti.import(url));
