// Packs generations into prefix trees, so that the tokens which they share are computed once.
import { at, sharedLength, sum } from '../core/arrays.js';
import type { Generation } from '../core/model.js';
import type { Chunk, EngineInfo, TokenChance } from '../engine/engine.js';

/** A token that the policy chose, by its place in `generation.tokens`. */
interface Decision {
  position: number;
  allowed?: number[];
}

type ChoiceTree = Map<number, ChoiceTree>;
const choiceTrees = new WeakMap<object, ChoiceTree>();

function choiceTreeOf(choices: readonly (readonly number[])[]): ChoiceTree {
  const known = choiceTrees.get(choices);
  if (known) return known;
  const root: ChoiceTree = new Map();
  for (const choice of choices) {
    let node = root;
    for (const token of choice) {
      const next: ChoiceTree = node.get(token) ?? new Map();
      node.set(token, next);
      node = next;
    }
  }
  choiceTrees.set(choices, root);
  return root;
}

/** The tokens that count in a loss. Where `choices` left only one token possible, the policy chose nothing. */
export function decisionsOf({ tokens, choices }: Generation): Decision[] {
  if (!choices) return tokens.map((_, position) => ({ position }));
  let node = choiceTreeOf(choices);
  return tokens.flatMap((token, position) => {
    const allowed = [...node.keys()].sort((a, b) => a - b);
    const next = node.get(token);
    if (!next) throw new RangeError("A generation's tokens are not one of its choices.");
    node = next;
    return allowed.length > 1 ? [{ position, allowed }] : [];
  });
}

/** Dictionary order, in which sequences enter a prefix tree depth first. */
function compareSequences(left: readonly number[], right: readonly number[]): number {
  const shared = sharedLength(left, right);
  return (left[shared] ?? -1) - (right[shared] ?? -1);
}

/** The size of the generations' prefix tree: the tokens that had to be computed at least once. */
export function distinctTokens(generations: readonly Generation[]): number {
  const paths = generations.map(({ context, tokens }) => [...context, ...tokens]).sort(compareSequences);
  return sum(paths.map((path, index) => path.length - sharedLength(path, paths[index - 1] ?? [])));
}

interface Use<Item> {
  item: Item;
  position: number;
  target: number;
}

interface Packable {
  generation: Generation;
  /** For each of its tokens, a distribution that is to be scored in that place too. */
  softTargets?: readonly (readonly TokenChance[])[];
}

export interface PackedChunk<Item> extends Chunk {
  /** Which target holds each decision. Generations that made the same decision at the same node share one. */
  uses: Use<Item>[];
  /** The same for each token of a soft target, less those that the choices rule out. */
  softUses: (Use<Item> & { probability: number })[];
}

/**
 * Packs generations into prefix trees of at most `chunkTokens` nodes. A path that is longer than that, or too deep
 * for the model's tree attention, shares its chunk only with its own prefixes.
 */
export function pack<Item extends Packable>(
  items: readonly Item[],
  { chunkTokens, treeDepth }: Pick<EngineInfo, 'chunkTokens' | 'treeDepth'>,
): PackedChunk<Item>[] {
  const entries = items.flatMap((item) => {
    const { context, tokens } = item.generation;
    const decisions = decisionsOf(item.generation);
    const last = decisions.at(-1);
    // Nothing is predicted from the last decision or what follows it.
    return last ? [{ item, decisions, path: [...context, ...tokens.slice(0, last.position)] }] : [];
  });
  entries.sort((left, right) => compareSequences(left.path, right.path));

  const chunks: PackedChunk<Item>[] = [];
  let previous: number[] = [];
  let nodes: number[] = [];
  let targets = new Map<string, number>();
  for (const { item, decisions, path } of entries) {
    let chunk = chunks.at(-1);
    let shared = sharedLength(previous, path);
    const size = (chunk?.tokens.length ?? 0) + path.length - shared;
    const staysOnePath = size === path.length;
    const fitsTree = size <= chunkTokens && Math.max(path.length, previous.length) <= treeDepth;
    if (!chunk || !(staysOnePath || fitsTree)) {
      chunk = { tokens: [], parents: [], targets: [], uses: [], softUses: [] };
      chunks.push(chunk);
      targets = new Map();
      shared = 0;
    }

    nodes = nodes.slice(0, shared);
    for (const token of path.slice(shared)) {
      chunk.parents.push(nodes.at(-1) ?? -1);
      nodes.push(chunk.tokens.push(token) - 1);
    }
    previous = path;

    const { context, tokens, temperature } = item.generation;
    const { targets: listed, uses, softUses } = chunk;
    for (const { position, allowed } of decisions) {
      const node = at(nodes, context.length + position - 1);
      const useOf = (token: number): Use<Item> => {
        const key = `${node} ${token} ${temperature} ${allowed}`;
        const target = targets.get(key) ?? listed.push({ node, token, temperature, allowed }) - 1;
        targets.set(key, target);
        return { item, position, target };
      };
      uses.push(useOf(at(tokens, position)));
      for (const { token, probability } of item.softTargets?.[position] ?? []) {
        if (probability > 0 && (allowed?.includes(token) ?? true)) softUses.push({ ...useOf(token), probability });
      }
    }
  }
  return chunks;
}
