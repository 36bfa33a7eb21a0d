// Words a state by a game's grammar.
import { quote } from '../data/table.js';
import { and } from '../pddl/formulas.js';
import { compileQuery, type Query } from '../pddl/query.js';
import type { State, Tuple } from '../pddl/relation.js';
import type { Simulator } from '../pddl/simulator.js';
import { type Grammar, grammarError } from './grammar.js';
import type { Condition, Phrase, Piece } from './phrases.js';

const MAX_RULE_DEPTH = 20;
const MAX_PIECES = 100_000;

/** The variables that have values, and those values. */
interface Bindings {
  variables: readonly string[];
  objects: Tuple;
}

interface Matcher {
  query: Query;
  /** Those that were bound, and then those that it finds. */
  variables: readonly string[];
  /** Where the bound variables that it mentions are. */
  given: readonly number[];
}

export class Narrator {
  /** By condition, and then by the list of bound variables, which callers reuse. */
  private readonly matchers = new Map<Condition, Map<readonly string[], Matcher>>();
  private pieces = 0;

  constructor(
    private readonly grammar: Grammar,
    private readonly simulator: Simulator,
    /** Of the simulator's objects. */
    private readonly names: readonly string[],
    private readonly file: string,
  ) {}

  say(phrase: Phrase, state: State, bindings: Bindings): string {
    this.pieces = 0;
    return this.phrase(phrase, state, bindings, 0);
  }

  private phrase(phrase: Phrase, state: State, bindings: Bindings, depth: number): string {
    let text = '';
    for (const piece of phrase) text += this.piece(piece, state, bindings, depth);
    return text;
  }

  private piece(piece: Piece, state: State, bindings: Bindings, depth: number): string {
    if (++this.pieces > MAX_PIECES) this.fail(`one reply has more than ${MAX_PIECES.toLocaleString('en-US')} pieces`);
    if (piece.kind === 'text') return piece.text;
    if (piece.kind === 'rule') return this.rule(piece.name, state, bindings, depth);
    if (piece.kind !== 'each') {
      const object = bindings.objects[bindings.variables.indexOf(piece.variable)] ?? -1;
      const names = piece.kind === 'name' ? this.names : this.simulator.names;
      return names[object] ?? this.fail(`the variable ${quote(piece.variable.slice(1))} has no value where it is used`);
    }
    const items = this.matches(piece.condition, state, bindings).map((one) =>
      this.phrase(piece.phrase, state, one, depth),
    );
    if (!piece.asList || items.length === 1) return items.join('');
    const word = (name: string): string => this.rule(name, state, bindings, depth);
    const last = items.pop();
    return last === undefined
      ? word('list_empty')
      : items.join(word('list_separator')) + word('list_last_separator') + last;
  }

  private rule(name: string, state: State, bindings: Bindings, depth: number): string {
    if (depth >= MAX_RULE_DEPTH) this.fail(`rules are nested more than ${MAX_RULE_DEPTH} deep, at ${quote(name)}`);
    const alternatives = this.grammar.rules.get(name) ?? this.fail(`the rule ${quote(name)} is used but not defined`);
    // What a rule's condition finds is not passed on to its text.
    const chosen = alternatives.find(({ condition }) => this.matches(condition, state, bindings).length > 0);
    if (!chosen) this.fail(`no alternative of the rule ${quote(name)} applies`);
    return this.phrase(chosen.phrase, state, bindings, depth + 1);
  }

  /** As in the original, a new variable never takes an object that another variable has. */
  private matches(condition: Condition, state: State, bindings: Bindings): Bindings[] {
    if (condition.atoms.length === 0) return [bindings];
    const { query, variables, given } = this.matcherFor(condition, bindings.variables);
    const { objects } = bindings;
    return query(
      state,
      given.map((place) => objects[place] as number),
    )
      .filter((found) => found.every((object, place) => !objects.includes(object) && found.indexOf(object) === place))
      .map((found) => ({ variables, objects: found.length === 0 ? objects : objects.concat(found) }));
  }

  private matcherFor(condition: Condition, bound: readonly string[]): Matcher {
    const matchers = this.matchers.get(condition) ?? new Map<readonly string[], Matcher>();
    const known = matchers.get(bound);
    if (known) return known;
    const { predicates } = this.simulator.problem.domain;
    const stranger = condition.atoms.find(({ predicate, terms }) => predicates.get(predicate) !== terms.length);
    if (stranger)
      this.fail(`the domain has no predicate ${quote(stranger.predicate)} of ${stranger.terms.length} terms`);
    const given = condition.variables.filter(({ name }) => bound.includes(name));
    const wanted = condition.variables.filter(({ name }) => !bound.includes(name));
    const matcher = {
      query: compileQuery(this.simulator, { subject: 'the grammar', formula: and(condition.atoms), given, wanted }),
      variables: [...bound, ...wanted.map(({ name }) => name)],
      given: given.map(({ name }) => bound.indexOf(name)),
    };
    this.matchers.set(condition, matchers.set(bound, matcher));
    return matcher;
  }

  private fail(problem: string): never {
    throw grammarError(this.file, problem);
  }
}
