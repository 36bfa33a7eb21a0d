// What a model is told about an element. Only the attributes named here are ever shown, because the records also carry
// the recorder's own marks, and those can give the answer away.
import { oneLine } from './action.js';

export type Attributes = Readonly<Record<string, string | undefined>>;

export interface Markup {
  tag: string;
  attributes: Attributes;
  /** The start of the text inside it. */
  text?: string;
  options?: string[];
}

export interface PageElement {
  /** Its `backend_node_id`. */
  node: string;
  role: string;
  name: string;
  details: string[];
  /** Of a `<select>`. */
  options?: string[];
}

export const NAME_WORDS = 14;
const FIRST_WORDS = new RegExp(`^\\S*(?: \\S+){0,${NAME_WORDS - 1}}`);
const NAME_CHARACTERS = 120;
const DETAIL_CHARACTERS = 60;
const MOST_DETAILS = 3;

export const INTERACTIVE_ROLES = new Set(
  'button checkbox combobox link menuitem option radio searchbox slider spinbutton switch tab textbox'.split(' '),
);
const roles = (byName: Record<string, string>) => new Map(Object.entries(byName));
const TAG_ROLES = roles({
  a: 'link',
  button: 'button',
  option: 'option',
  select: 'combobox',
  summary: 'button',
  textarea: 'textbox',
});
const INPUT_ROLES = roles({
  button: 'button',
  checkbox: 'checkbox',
  hidden: 'input',
  image: 'button',
  number: 'spinbutton',
  radio: 'radio',
  range: 'slider',
  reset: 'button',
  search: 'searchbox',
  submit: 'button',
});

const NAMING = ['label', 'placeholder', 'title', 'alt', 'aria_description', 'text_value', 'value', 'name'];
const DETAILS = ['input_checked', 'option_selected', 'input_value', 'placeholder', 'value', 'title', 'alt', 'name'];
/** Mostly noise, but all that an icon has. */
const NAMELESS_DETAILS = [...DETAILS, 'id', 'class'];

/** Its interactive role, or else its tag. */
function roleOf({ tag, attributes }: Markup): string {
  const stated = (attributes.role ?? attributes.aria_role)?.toLowerCase();
  if (stated && INTERACTIVE_ROLES.has(stated)) return stated;
  if (tag === 'input') return INPUT_ROLES.get(attributes.type?.toLowerCase() ?? '') ?? 'textbox';
  return TAG_ROLES.get(tag) ?? tag;
}

export function isInteractive(markup: Markup): boolean {
  const { is_clickable, onclick, tabindex } = markup.attributes;
  return INTERACTIVE_ROLES.has(roleOf(markup)) || is_clickable === 'true' || (onclick ?? tabindex) !== undefined;
}

function shortened(text: string, characters: number): string {
  const words = FIRST_WORDS.exec(oneLine(text))?.[0] ?? '';
  // Half of a surrogate pair is not text.
  return words.length > characters ? words.slice(0, characters).replace(/[\ud800-\udbff]$/, '') : words;
}

export function elementOf(node: string, markup: Markup): PageElement {
  const { tag, attributes, text, options = [] } = markup;
  const label = attributes.aria_label ?? attributes['aria-label'];
  const fallback = () => NAMING.map((key) => attributes[key]).find((given) => given?.trim());
  const name = shortened(label?.trim() || (tag !== 'select' && text) || fallback() || '', NAME_CHARACTERS);

  const details: string[] = [];
  const said = [name];
  for (const key of name ? DETAILS : NAMELESS_DETAILS) {
    const given = attributes[key];
    if (!given || details.length === MOST_DETAILS) continue;
    const value = shortened(given, DETAIL_CHARACTERS);
    if (said.some((earlier) => earlier.startsWith(value))) continue;
    said.push(value);
    details.push(`${key.replace(/^(input|option)_/, '')}=${JSON.stringify(value)}`);
  }
  return { node, role: roleOf(markup), name, details, options: tag === 'select' ? options : undefined };
}

/** Such as `button "Search"`. */
export function labelOf({ role, name, details }: PageElement): string {
  return `${role} ${name ? JSON.stringify(name) : (details[0] ?? '')}`.trim();
}
