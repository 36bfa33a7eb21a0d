import { createRandom, type Random } from '../../core/random.js';

const words = (text: string): string[] => text.trim().split(/\s+/);

export const TOOLS = words(
  'saw drill file clamp glue hammer brush chisel plane rake pump press tape iron wrench punch',
);
export const LASTING_CUES = words('Always Forever Normally Usually');
export const ONE_OFF_CUES = words(
  'Today Once Yesterday Tonight Briefly Lately Earlier Recently Monday Tuesday Friday Sunday',
);
const SIZES = words('small large tall short wide narrow heavy light');
const COLOURS = words('red blue green black white brown grey pink');
export const NOTES = 4;
export const STEPS = 3;

export const THINGS = words(`
  kettle chair lamp clock boat drum kite sled bench shelf table desk stool bed door gate
  fence ladder bucket barrel basket box chest crate tray bowl plate cup mug jug pot pan
  spoon fork knife bell horn flute harp guitar piano violin whistle wheel cart wagon bike canoe
  raft paddle mast sail tent hut shed barn tower bridge roof window mirror frame vase statue
  doll puppet robot rocket train truck tractor trailer crane scale compass globe lens camera radio fan
  heater stove sink tub towel rug pillow blanket curtain hat boot glove belt coat mask helmet
  shield sword bow crown ring chain lock key hook nail pipe hose net cage nest swing`);

/** Every three different tools of the first so many, in every order. */
export function proceduresOf(rack: number): string[] {
  const tools = TOOLS.slice(0, rack);
  return tools
    .flatMap((first) => tools.flatMap((second) => tools.map((third) => [first, second, third])))
    .filter((steps) => new Set(steps).size === STEPS)
    .map((steps) => steps.join(' '));
}

export const PROCEDURES = proceduresOf(TOOLS.length);

/** The ways to ask for a thing, which differ only in words that do not matter. */
export function ordersFor(thing: string): string[] {
  return SIZES.flatMap((size) => COLOURS.map((colour) => `Make a ${thing}, ${size} and ${colour}.`));
}

/** All procedures in the world's own order. The first ones belong to the things, one each, and the rest to nothing. */
export function dealProcedures(worldSeed: number): { real: string[]; unused: string[] } {
  const dealt = createRandom('workshop', worldSeed).shuffle(PROCEDURES);
  return { real: dealt.slice(0, THINGS.length), unused: dealt.slice(THINGS.length) };
}

interface Note {
  text: string;
  procedure: string;
}

/** The procedure under a lasting cue, shuffled among decoys under one-off cues. */
export function notesOn(procedure: string, decoys: readonly string[], random: Random, count = NOTES): Note[] {
  const note = (cue: string, steps: string): Note => ({ text: `${cue} ${steps}.`, procedure: steps });
  const cues = random.shuffle(ONE_OFF_CUES).slice(0, count - 1);
  const others = cues.map((cue) => note(cue, random.pick(decoys)));
  return random.shuffle([note(random.pick(LASTING_CUES), procedure), ...others]);
}

export function feedbackOf(won: boolean, notes: readonly Note[]): string {
  return [won ? 'Right.' : 'Wrong.', ...notes.map(({ text }) => text)].join(' ');
}

export const REPLACEABLE = 'You run a workshop.';

export function opening(order: string): { role: 'system' | 'user'; content: string }[] {
  return [
    { role: 'system', content: `${REPLACEABLE} Reply with three of: ${TOOLS.join(' ')}` },
    { role: 'user', content: order },
  ];
}
