// Searches and lists a memory's entries.
import { counted } from '../../src/core/text.js';
import type { Entry } from '../../src/memory/types.js';
import type { MemoryPage, MemorySource } from '../../src/server/dashboard/api.js';
import { Notice, Pending } from '../lib/elements.js';
import type { Route } from '../lib/route.js';
import { type Refreshing, useApi } from '../lib/server.js';
import { fixed } from '../lib/words.js';
import { EntryView } from './entry-view.js';

interface BrowserProps {
  source: MemorySource;
  route: Route;
  refreshing: Refreshing;
  onChanged(): void;
}

/** An id is unique only within its scope. */
export const entryQuery = ({ scope, id }: Entry) => ({ entry: id, of: scope });

function Choice({ entry, isChosen, onChoose }: { entry: Entry; isChosen: boolean; onChoose(): void }) {
  return (
    <label>
      <input type="radio" name="entry" checked={isChosen} onChange={onChoose} />
      <span class="utility">
        <strong>{fixed(entry.utility)}</strong>
        <span class="meter" style={{ '--share': entry.utility }} />
      </span>
      <span class="gist">
        <span>{entry.lesson}</span>
        <small>
          {counted(entry.outcomes, 'outcome')} · {entry.scope !== 'default' && `${entry.scope} · `}
          {entry.intent}
        </small>
      </span>
    </label>
  );
}

/** It is loaded by its name, so it stays whatever an agent's writing does to the list. */
function Chosen({ source, scope, id, refreshing, onChanged }: BrowserProps & { scope: string; id: string }) {
  const { data, error } = useApi<MemoryPage>('memory/entries', { memory: source.id, scope, id }, refreshing);
  if (!data) return <Pending error={error} />;
  const [entry] = data.entries;
  if (!entry) return <p class="card nothing">That entry is not in this memory. It may have been forgotten.</p>;
  return <EntryView entry={entry} source={source} onChanged={onChanged} />;
}

function emptiness(scope: string | undefined, search: string | undefined): string {
  if (search) return 'No entries match.';
  return scope === undefined ? 'This memory has no entries.' : `The scope "${scope}" has no entries.`;
}

export function EntryBrowser(props: BrowserProps) {
  const { source, route, refreshing } = props;
  const [scope, search, order] = ['scope', 'search', 'order'].map(route.get);
  const page = Number(route.get('page') ?? 0);
  const query = { memory: source.id, scope, search, order, page };
  const { data, error } = useApi<MemoryPage>('memory/entries', query, refreshing);
  if (!data) return <Pending error={error} />;
  const [first] = data.entries;
  if (!first && page === 0) return <p class="card nothing">{emptiness(scope, search)}</p>;
  const [id, of = 'default'] = ['entry', 'of'].map(route.get);
  if (first && id === undefined) route.set(entryQuery(first));
  return (
    <div class="entry-browser">
      <div class="stack">
        {error && <Notice tone="bad">{error}</Notice>}
        <fieldset class="card entries" aria-label="Entries">
          {data.entries.map((entry) => (
            <Choice
              key={`${entry.scope} ${entry.id}`}
              entry={entry}
              isChosen={entry.id === id && entry.scope === of}
              onChoose={() => route.set(entryQuery(entry))}
            />
          ))}
        </fieldset>
        {(page > 0 || data.hasMore) && (
          <div class="actions">
            <span class="muted">Page {page + 1}</span>
            <button type="button" disabled={page === 0} onClick={() => route.set({ page: page - 1 })}>
              Previous
            </button>
            <button type="button" disabled={!data.hasMore} onClick={() => route.set({ page: page + 1 })}>
              Next
            </button>
          </div>
        )}
      </div>
      {id !== undefined && <Chosen key={`${of} ${id}`} {...props} scope={of} id={id} />}
    </div>
  );
}
