// The official format: one record a task, with a page and its candidates for each action.
import { z } from 'zod';
import { at } from '../../core/arrays.js';
import { InputError } from '../../core/errors.js';
import { isObject } from '../../core/json.js';
import { oneLine } from './action.js';
import { type Attributes, elementOf, isInteractive, type PageElement } from './element.js';
import { checked, optionalText, recordedAction, text, words } from './fields.js';
import { lookalikes } from './lookalikes.js';
import { byNodeId, nodeIdOf, type PageNode, parsePage } from './page.js';
import type { Recording, Settings, Step } from './task.js';

/** How deep Evolving-RL looks for interactive elements. */
const PAGE_DEPTH = 20;

/** Millions of these are read, so this is not the forgiving but slower `unstringify`. */
function fromJson(value: unknown): unknown {
  try {
    return typeof value === 'string' ? JSON.parse(value || '{}') : value;
  } catch {
    return value;
  }
}

function attributesOf(given: unknown, context: z.RefinementCtx): Attributes {
  const fields = fromJson(given ?? {});
  if (!isObject(fields)) {
    context.addIssue('expected a JSON object, or one in a string');
    return z.NEVER;
  }
  for (const key in fields) if (typeof fields[key] !== 'string') fields[key] = String(fields[key] ?? '');
  return fields as Attributes;
}

const candidates = z.array(
  z.preprocess(
    fromJson,
    z.object({ backend_node_id: text, tag: optionalText, attributes: z.unknown().optional().transform(attributesOf) }),
  ),
);
const actionSchema = z.object({
  operation: z.preprocess(fromJson, z.object({ op: words, value: optionalText })),
  cleaned_html: optionalText,
  raw_html: optionalText,
  pos_candidates: candidates,
  neg_candidates: candidates,
});
type RecordedStep = z.output<typeof actionSchema>;

const recordSchema = z.object({
  annotation_id: words,
  confirmed_task: words,
  website: optionalText,
  action_reprs: z.array(text),
  actions: z.array(actionSchema).min(1, 'expected at least one action'),
});

/** A candidate has its attributes, and the page has its text. */
function candidatesOf(step: RecordedStep, place: string): PageElement[] {
  const page = byNodeId(parsePage(step.cleaned_html || step.raw_html, place));
  const distinct = new Map([...step.pos_candidates, ...step.neg_candidates].map((one) => [one.backend_node_id, one]));
  return [...distinct].map(([id, { tag, attributes }]) => {
    const node = page.get(id);
    // Spreading ten million of these would be a large part of the reading time.
    const all = Object.assign(node?.attributes ?? {}, attributes);
    const { text, options } = node ?? {};
    return elementOf(id, { tag: tag.toLowerCase() || node?.tag || 'element', attributes: all, text, options });
  });
}

function interactiveElementsOf(step: RecordedStep, place: string): PageElement[] {
  const right = new Set(step.pos_candidates.map(({ backend_node_id }) => backend_node_id));
  // Cleaning is what loses the right element, so a step that has none is shown the raw page.
  const html = right.size > 0 ? step.cleaned_html || step.raw_html : step.raw_html || step.cleaned_html;
  if (!html) throw new InputError(`${place} has no "cleaned_html" to show. Use --set view=candidates.`);
  const isListed = (node: PageNode): boolean =>
    right.has(nodeIdOf(node)) || (node.depth <= PAGE_DEPTH && isInteractive(node));
  const listed = parsePage(html, place).filter(isListed);
  return listed.map((node, index) => elementOf(nodeIdOf(node) || `unnumbered-${index}`, node));
}

export function readOfficial(fields: unknown, place: string, view: Settings['view']): Recording {
  const record = checked(recordSchema, fields, place);
  const descriptions = record.action_reprs.map(oneLine);
  if (descriptions.length !== record.actions.length) {
    const counts = `${record.actions.length} "actions" and ${descriptions.length} "action_reprs"`;
    throw new InputError(`${place} has ${counts}. Give one description for each action.`);
  }
  const steps = record.actions.map((step, index): Step => {
    const stepPlace = `${place}, step ${index + 1}`;
    const action = recordedAction(step.operation.op, step.operation.value, stepPlace);
    const elements = (view === 'page' ? interactiveElementsOf : candidatesOf)(step, stepPlace);
    const recorded = new Set(step.pos_candidates.map(({ backend_node_id }) => backend_node_id));
    const right =
      recorded.size > 0
        ? elements.filter(({ node }) => recorded.has(node))
        : lookalikes(at(descriptions, index), elements);
    const nodes = right.map(({ node }) => node);
    return { history: descriptions.slice(0, index), elements, action: { ...action, nodes } };
  });
  const lacksPages = record.actions.every((step) => !step.cleaned_html && !step.raw_html);
  const website = record.website || undefined;
  return { id: record.annotation_id, goal: record.confirmed_task, website, steps, lacksPages };
}
