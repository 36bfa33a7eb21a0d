// Catches the broken text that an extractor drifts into when its skills are rewarded whatever they say.
import { groupBy } from '../../core/arrays.js';
import { oneLine } from '../../core/text.js';

const UNPRINTABLE = /[^\P{Cc}\t\r\n]|[\p{Cf}\p{Cs}\p{Co}\p{Cn}\uFFFD]/u;
/** Modifier and combining marks, then small, full-width, half-width and mathematical forms. */
const LOOK_ALIKE =
  /[\u02B0-\u036F]|[\u1AB0-\u1AFF]|[\u1D2C-\u1D6A\u1D9B-\u1DBF]|[\u1DC0-\u1DFF]|[\u20D0-\u20FF]|[\uFE20-\uFE2F]|[\uFE50-\uFE6F\uFF00-\uFFEF\u{1D400}-\u{1D7FF}]/u;
const FOREIGN = /[^\p{ASCII}\p{S}\p{P}\p{Z}]/u;
/** Chinese and Japanese are punctuated with full-width forms. */
const WIDE_PUNCTUATION = /(?=\p{P})[\uFF00-\uFFEF]/gu;

/** Whether `times` copies in a row of some phrase of `length` words make a run, where the phrase is long enough. */
function repeats(words: readonly string[], length: number, times: number, characters: number): boolean {
  let run = 0;
  return words.some((word, index) => {
    run = word === words[index - length] ? run + 1 : 0;
    return run >= length * (times - 1) && words.slice(index + 1 - length, index + 1).join(' ').length >= characters;
  });
}

function hasDominantLine(text: string): boolean {
  const lines = text
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);
  return [...groupBy(lines, (line) => line)].some(
    ([line, copies]) => line.length >= 12 && copies.length >= 3 && copies.length * 2 >= lines.length,
  );
}

/** What is wrong with a skill's text, or nothing. */
export function faultOf(skill: string, asciiOnly: boolean): string | undefined {
  // Composed first, so that an accent is judged alike however it was encoded.
  const composed = skill.normalize('NFC');
  const text = asciiOnly ? composed : composed.replace(WIDE_PUNCTUATION, '.');
  const collapsed = oneLine(text);
  const words = collapsed.toLowerCase().split(' ');
  if (collapsed === '') return 'It is empty.';
  if (UNPRINTABLE.test(text) || LOOK_ALIKE.test(text)) return 'It has an invisible or look-alike character.';
  if (asciiOnly && FOREIGN.test(text)) return 'It has a letter outside ASCII.';
  if (/(.)\1{7}/u.test(collapsed)) return 'It repeats a character.';
  if (repeats(words, 1, 8, 1)) return 'It repeats a word.';
  if ([2, 3, 4].some((length) => repeats(words, length, 4, 8))) return 'It repeats a phrase.';
  return hasDominantLine(text) ? 'It repeats a line.' : undefined;
}
