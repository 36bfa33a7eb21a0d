import type { Random } from '../core/random.js';
import { syntaxTreeOf } from './program.js';

function declarationsOf(source: string): { name: string; start: number; end: number }[] {
  return syntaxTreeOf(source).body.flatMap((node) => {
    const ids =
      node.type === 'VariableDeclaration' ? node.declarations.map(({ id }) => id) : 'id' in node ? [node.id] : [];
    const name = ids.map(({ start, end }) => source.slice(start, end)).join();
    return name ? { name, start: node.start, end: node.end } : [];
  });
}

/** The first program, in which declarations that the second also has are the second's, wherever `takes` says so. */
export function grafted(first: string, second: string, takes = (): boolean => true): string {
  const theirs = new Map(declarationsOf(second).map(({ name, start, end }) => [name, second.slice(start, end)]));
  return declarationsOf(first).reduceRight((child, { name, start, end }) => {
    const other = theirs.get(name);
    return other !== undefined && takes() ? child.slice(0, start) + other + child.slice(end) : child;
  }, first);
}

export const crossed = (first: string, second: string, random: Random): string =>
  grafted(first, second, () => random() < 0.5);
