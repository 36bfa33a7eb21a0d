import { structuredPatch } from 'diff';
import { useMemo } from 'preact/hooks';
import { Scroller } from '../lib/elements.js';

/** Two long programs with little in common would hold up the page. */
const DIFFING = { context: 3, timeout: 1000 };

export function Source({ source }: { source: string }) {
  return (
    <Scroller label="Source" class="code">
      <pre>{source}</pre>
    </Scroller>
  );
}

function Line({ text }: { text: string }) {
  if (text.startsWith('+')) return <ins class="good">{text}</ins>;
  return text.startsWith('-') ? <del class="bad">{text}</del> : <span>{text}</span>;
}

const asLines = (text: string): string => text && `${text.trimEnd()}\n`;

export function Changes({ before, after }: { before: string; after: string }) {
  const patch = useMemo(
    () => structuredPatch('', '', asLines(before), asLines(after), '', '', DIFFING),
    [before, after],
  );
  if (!patch) return <Source source={after} />;
  if (patch.hunks.length === 0) return <p class="muted">It is the same as its parent.</p>;
  return (
    <Scroller label="Changes" class="code">
      <pre class="changes">
        {patch.hunks.flatMap(({ newStart, lines }) => [
          <small key={newStart}>Line {newStart}</small>,
          ...lines.map((text, place) => <Line key={`${newStart} ${place}`} text={text} />),
        ])}
      </pre>
    </Scroller>
  );
}
