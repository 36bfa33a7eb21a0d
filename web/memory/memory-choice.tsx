// The frame of a page that shows one memory at a time.
import type { ComponentChildren } from 'preact';
import type { MemorySource } from '../../src/server/dashboard/api.js';
import { Missing } from '../lib/elements.js';
import { Select } from '../lib/fields.js';
import { chosenBy, type Route } from '../lib/route.js';

interface Props {
  title: string;
  sources: MemorySource[];
  route: Route;
  empty: ComponentChildren;
  /** `choice` is the list of memories, to go among the page's own filters. */
  children(source: MemorySource, choice: ComponentChildren): ComponentChildren;
}

export function MemoryChoice({ title, sources, route, empty, children }: Props) {
  const source = chosenBy(route, 'memory', sources);
  if (!source && route.get('memory') === undefined) return empty;
  const choice = (
    <Select
      label="Memory"
      value={source?.id}
      choices={sources.map(({ id, name, run }) => [id, run ? `Run: ${name}` : name])}
      onChange={(memory) => route.reset({ memory })}
    />
  );
  return (
    <div class="stack">
      <h1 class="unseen">{title}</h1>
      {source ? (
        children(source, choice)
      ) : (
        <>
          <div class="filters">{choice}</div>
          <Missing what="memory" name={route.get('memory')} />
        </>
      )}
    </div>
  );
}
