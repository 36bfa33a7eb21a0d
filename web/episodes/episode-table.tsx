// Lists the episodes that a search finds, as it finds them.
import { useEffect } from 'preact/hooks';
import { messageOf } from '../../src/core/errors.js';
import { counted } from '../../src/core/text.js';
import type { EpisodePage, EpisodeRow } from '../../src/server/dashboard/api.js';
import { Badge, Loading, Notice, Scroller } from '../lib/elements.js';
import { useKept } from '../lib/place.js';
import type { Query } from '../lib/route.js';
import { get } from '../lib/server.js';
import { Difference, type LinkTo, Reward } from './summary.js';

const BATCH = 50;

interface Search extends EpisodePage {
  isBusy: boolean;
  error?: string;
}

const STARTING: Search = { rows: [], damaged: 0, isBusy: true };

/** Follows the server's pages until a batch of episodes is found. Give it a new `key` for a new query. */
function useSearch(query: Query, version: string): Search & { more(): void } {
  const key = JSON.stringify([query, version]);
  const [search, setSearch] = useKept('search', key, STARTING);
  const [wanted, setWanted] = useKept('rows wanted', key, BATCH);
  useEffect(() => {
    // A list that is come back to may have all that it wants.
    if (!search.isBusy && !search.error && (!search.next || search.rows.length >= wanted)) return;
    const stop = new AbortController();
    async function follow(): Promise<void> {
      let found: Search = { ...search, isBusy: true, error: undefined };
      setSearch(found);
      while (found.isBusy) {
        const page = await get<EpisodePage>('episodes', { ...query, ...found.next }, stop.signal);
        const rows = [...found.rows, ...page.rows];
        const isBusy = page.next !== undefined && rows.length < wanted;
        found = { rows, damaged: found.damaged + page.damaged, next: page.next, isBusy };
        setSearch(found);
      }
    }
    follow().catch((error) => {
      if (!stop.signal.aborted) setSearch((old) => ({ ...old, isBusy: false, error: messageOf(error) }));
    });
    return () => stop.abort();
  }, [wanted]);
  return { ...search, more: () => setWanted(search.rows.length + BATCH) };
}

function Row({ row, linkTo }: { row: EpisodeRow; linkTo: LinkTo }) {
  return (
    <tr class={row.imagined ? 'imagined' : undefined}>
      <td class="number muted">{row.step}</td>
      <th scope="row">
        <a href={linkTo(row)}>
          {row.task} <span class="muted">#{row.sample + 1}</span>
        </a>
      </th>
      <td>
        <Badge tone={row.aside ? 'guidance' : 'plain'}>{row.role}</Badge> {row.way && <Badge>{row.way}</Badge>}
      </td>
      <td class="number">
        <Reward episode={row} />
      </td>
      <td class="number">
        <Difference value={row.advantage} />
      </td>
      <td class="preview muted">{row.prompt}</td>
      <td class="preview">{row.reward === null && row.error ? row.error : row.reply}</td>
    </tr>
  );
}

export function EpisodeTable({ query, version, linkTo }: { query: Query; version: string; linkTo: LinkTo }) {
  const { rows, damaged, next, isBusy, error, more } = useSearch(query, version);
  return (
    <>
      {damaged > 0 && <Notice tone="warning">Left out as damaged: {counted(damaged, 'line')}.</Notice>}
      {rows.length > 0 && (
        <Scroller label="Episodes" class="card">
          <table class="episodes">
            <thead>
              <tr>
                <th class="number">Step</th>
                <th>Task</th>
                <th>Role</th>
                <th class="number">Reward</th>
                <th class="number">Advantage</th>
                <th class="preview">Prompt</th>
                <th class="preview">Replies</th>
              </tr>
            </thead>
            <tbody>
              {rows.map((row) => (
                <Row key={`${row.step} ${row.line}`} row={row} linkTo={linkTo} />
              ))}
            </tbody>
          </table>
        </Scroller>
      )}
      {error && <Notice tone="bad">{error}</Notice>}
      {isBusy && <Loading>{next ? `Searching step ${next.step}…` : 'Searching…'}</Loading>}
      {!isBusy && !error && rows.length === 0 && <p class="card nothing">No episodes match.</p>}
      {next && rows.length > 0 && (
        <button type="button" class="more" onClick={more}>
          Show more
        </button>
      )}
    </>
  );
}
