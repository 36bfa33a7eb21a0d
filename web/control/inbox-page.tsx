// The Inbox page, where a person reads a `manual` run's prompts and answers them.
import { useRef, useState } from 'preact/hooks';
import { counted } from '../../src/core/text.js';
import type { Prompt, Run } from '../../src/server/dashboard/api.js';
import { Empty, Notice, Pending, Scroller } from '../lib/elements.js';
import { useKept } from '../lib/place.js';
import type { PageProps } from '../lib/route.js';
import { POLL_MS, send, useApi, useSending } from '../lib/server.js';
import { RunChoice } from './run-choice.js';

function Exchange({ run, prompt: { name, text }, onSent }: { run: string; prompt: Prompt; onSent(): void }) {
  const [reply, setReply] = useKept(`reply ${run} ${name}`, '', '');
  const [isCopied, setCopied] = useState(false);
  const { isBusy, error, attempt } = useSending();
  const shown = useRef<HTMLPreElement>(null);

  /** Only a secure page has the clipboard. Elsewhere the prompt is selected, to be copied by hand. */
  async function copy(): Promise<void> {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(true);
    } catch {
      if (shown.current) getSelection()?.selectAllChildren(shown.current);
    }
  }
  function submit(event: Event): void {
    event.preventDefault();
    attempt(() => send('POST', 'control/reply', { run, name, text: reply }).then(onSent));
  }
  return (
    <form class="card padded exchange" aria-label={`Prompt ${name}`} onSubmit={submit}>
      <div class="stack">
        <div class="heading-row">
          <h2>
            Prompt <small>{name}</small>
          </h2>
          <button type="button" onClick={copy}>
            {isCopied ? 'Copied' : 'Copy'}
          </button>
        </div>
        <Scroller label="Prompt" class="code">
          <pre ref={shown}>{text}</pre>
        </Scroller>
      </div>
      <div class="stack">
        <textarea
          aria-label="Reply"
          placeholder="Write the reply, or paste a model's"
          rows={8}
          required
          value={reply}
          onInput={(event) => setReply(event.currentTarget.value)}
        />
        {error && <Notice tone="bad">{error}</Notice>}
        <div class="actions">
          <button type="submit" class="primary" disabled={isBusy}>
            Send the reply
          </button>
        </div>
      </div>
    </form>
  );
}

function Prompts({ run: { id, status } }: { run: Run }) {
  const [sent, setSent] = useState(0);
  const { data, error } = useApi<Prompt[]>('control/prompts', { run: id }, { everyMs: POLL_MS, version: sent });
  if (!data) return <Pending error={error} />;
  if (status === 'finished') return <p class="card nothing">This run has finished, and needs no more replies.</p>;
  if (data.length === 0) return <p class="card nothing">No prompt is waiting. The next one will appear here.</p>;
  return (
    <>
      <p class="muted" role="status">
        {counted(data.length, 'prompt')} to answer, in any order.
      </p>
      {data.map((prompt) => (
        <Exchange key={prompt.name} run={id} prompt={prompt} onSent={() => setSent((count) => count + 1)} />
      ))}
    </>
  );
}

export function InboxPage(props: PageProps) {
  const empty = (
    <Empty title="No run asks for replies" command="seasoned train covolve maze --model manual">
      Start one, and answer its prompts here.
    </Empty>
  );
  return (
    <RunChoice {...props} title="Inbox" empty={empty}>
      {(run) => <Prompts run={run} />}
    </RunChoice>
  );
}
