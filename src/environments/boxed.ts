interface Box {
  /** Where `\boxed` stands in the text. */
  index: number;
  /** Without LaTeX's `\text{}`. */
  content: string;
}

/** The first (0) or last (-1) `\boxed{}` of a text, unless its braces never close. */
export function boxIn(text: string, which: 0 | -1): Box | undefined {
  const opening = [...text.matchAll(/\\boxed\s*\{/g)].at(which);
  if (!opening) return undefined;
  const start = opening.index + opening[0].length;
  for (let end = start, depth = 1; end < text.length; end++) {
    if (text[end] === '{') depth++;
    if (text[end] === '}' && --depth === 0) {
      return { index: opening.index, content: text.slice(start, end).replace(/\\text(?:bf)?\{([^{}]*)\}/g, '$1') };
    }
  }
  return undefined;
}
