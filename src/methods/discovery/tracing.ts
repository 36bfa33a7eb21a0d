// From a rule's source to its graph. The source runs in the sandbox, and nothing that comes out is believed unchecked.

import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { z } from 'zod';
import type { Assignment } from '../../control/autodiff/kit.js';
import { costOf, graphSchema, scheduleSchema } from '../../control/checks.js';
import { columnsOf, type TracedRule } from '../../control/rule.js';
import { builtFile } from '../../evolution/pool.js';
import { checked, ProgramError } from '../../evolution/program.js';
import type { Sandbox } from '../../evolution/sandbox.js';
import { bannedIn } from './ban.js';
import type { RuleLimits } from './settings.js';

const KIT = new URL(builtFile('control/autodiff/kit'));
const MOST_STORED_MEGABYTES = 256;
const NEEDS_RULE = `if (typeof rule !== 'function') throw new Error('It must define function rule(kit).');`;
const traced = z.object({ schedule: scheduleSchema, graph: graphSchema });

let library: string | undefined;

/** The kit's own files as one expression, each in a function with a `require` for those before it. */
function bundled(): string {
  const { transform }: typeof import('sucrase') = createRequire(import.meta.url)('sucrase');
  const places = new Map<string, number>();
  const modules: string[] = [];
  function add(url: URL): number {
    const known = places.get(url.href);
    if (known !== undefined) return known;
    const { code } = transform(readFileSync(url, 'utf8'), { transforms: ['imports'], disableESTransforms: true });
    const linked = code.replace(/require\(['"](\.[^'"]+)['"]\)/g, (_, path) => `loaded[${add(new URL(path, url))}]`);
    places.set(url.href, modules.push(`((exports) => { ${linked}\n loaded.push(exports); })({});`) - 1);
    return modules.length - 1;
  }
  const kit = add(KIT);
  return `(() => { const loaded = []; ${modules.join('\n')} return loaded[${kit}]; })()`;
}

function checkAction({ graph, spaces }: TracedRule, name: string): void {
  const action = graph.nodes[graph.routines[name]?.outputs.action ?? -1];
  const { action: columns } = columnsOf(spaces);
  if (action?.rows === 1 && action.columns === columns) return;
  throw new ProgramError(
    `${name}() must return one action, which is 1x${columns} here, and returned ${action?.rows}x${action?.columns}.`,
  );
}

function checkLimits(rule: TracedRule, { ruleOperations, ban }: RuleLimits): void {
  const { operations, storedBytes } = costOf(rule);
  if (!(operations <= ruleOperations)) {
    // Rounded up, so that a rule just over the limit is not told that it is at it.
    const over = (Math.ceil((10 * operations) / ruleOperations) / 10).toFixed(1);
    throw new ProgramError(
      `It computes ${over} times as much for each simulator step as it may. Use smaller tensors, or learn less often.`,
    );
  }
  if (storedBytes > MOST_STORED_MEGABYTES * 2 ** 20)
    throw new ProgramError(`Its schedule's size needs more than ${MOST_STORED_MEGABYTES} MB.`);
  const banned = ban ? bannedIn(rule.graph) : [];
  if (banned.length > 0) throw new ProgramError(`It breaks the ban, with ${banned.join(', and ')}.`);
}

export async function traceProgram(
  sandbox: Sandbox,
  source: string,
  assignment: Assignment,
  limits: RuleLimits,
): Promise<TracedRule> {
  library ??= bundled();
  // After the source, so that its lines keep their numbers.
  const program = `${source}\nfunction traceInSandbox(assignment) { ${NEEDS_RULE} return ${library}.traceWithKit(rule, assignment); }`;
  const session = { program, entry: 'traceInSandbox', seed: 0, ownLines: source.split('\n').length };
  const made = await sandbox.run(session, (call) => call(assignment));
  const rule = { ...checked(traced, made, 'rule'), spaces: assignment };
  try {
    for (const name of ['act', 'explore']) checkAction(rule, name);
    checkLimits(rule, limits);
  } catch (error) {
    throw error instanceof RangeError ? new ProgramError(error.message) : error;
  }
  return rule;
}
