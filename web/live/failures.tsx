// A scope's latest failures, each with a field for the right answer.
import { useRef, useState } from 'preact/hooks';
import type { Corrected, Failure } from '../../src/server/dashboard/api.js';
import { MessageView, Said } from '../episodes/transcript.js';
import { Notice } from '../lib/elements.js';
import { POLL_MS, send, useApi, useSending } from '../lib/server.js';
import { asText, dateAndTime, fixed } from '../lib/words.js';
import type { Place } from './version-actions.js';

function Correcting({ failure: { id, choices, reply, correction }, place }: { failure: Failure; place: Place }) {
  const { memory, scope, onChanged } = place;
  const [text, setText] = useState('');
  const [result, setResult] = useState<Corrected>();
  const { isBusy, error, attempt } = useSending();
  function submit(event: Event): void {
    event.preventDefault();
    attempt(async () => {
      const body = { memory, scope, id, text, replaces: correction };
      setResult(await send<Corrected>('POST', 'live/correction', body).finally(onChanged));
      setText('');
    });
  }
  const field = {
    'aria-label': 'Correction',
    required: true,
    value: text,
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) => setText(currentTarget.value),
  };
  const isCall = Boolean(reply?.toolCalls);
  return (
    <>
      <form class="correcting" onSubmit={submit}>
        {choices && !isCall ? (
          <select {...field}>
            <option value="">The right choice</option>
            {choices.map((choice) => (
              <option key={choice} value={choice}>
                {choice}
              </option>
            ))}
          </select>
        ) : (
          <textarea
            {...field}
            rows={1}
            placeholder={isCall ? 'The right answer, or {"name": …, "arguments": …}' : 'The right answer'}
          />
        )}
        <button type="submit" disabled={isBusy}>
          {correction === undefined ? 'Correct' : 'Correct again'}
        </button>
      </form>
      {error && <Notice tone="bad">{error}</Notice>}
      {result && !error && (
        <p class="muted" role="status">
          {result.isLearnt
            ? 'Saved. The memory learns from it now.'
            : "Saved. Your agent's own process will write the lesson."}
        </p>
      )}
    </>
  );
}

function FailureCard({ failure, place }: { failure: Failure; place: Place }) {
  const { id, at, reward, version, task, reply, feedback, correction } = failure;
  return (
    <article class="card padded stack" aria-label={`Failure ${id}`}>
      <p class="muted">
        <strong class="bad">Reward {fixed(reward)}</strong> · {version}
        {at !== undefined && ` · ${dateAndTime(at)}`}
      </p>
      <div class="transcript">
        <MessageView message={{ role: 'user', content: task }} />
        {reply ? <MessageView message={reply} /> : <p class="muted">Its reply was not recorded.</p>}
        {feedback && <Said by="Feedback" kind="feedback" text={feedback} />}
        {correction !== undefined && <Said by="Correction" kind="guidance" text={asText(correction)} />}
      </div>
      <Correcting failure={failure} place={place} />
    </article>
  );
}

/** Once somebody has begun to correct, the list keeps its members and their order, and offers what has come since. */
export function Failures({ failures, place }: { failures: Failure[]; place: Place }) {
  const [isHeld, setHeld] = useState(false);
  const listed = useRef(failures);
  // One that has left the newest may have been forgotten, and its words must then leave the page too.
  const ids = isHeld ? listed.current.map(({ id }) => id) : [];
  const query = { memory: place.memory, scope: place.scope, ids: JSON.stringify(ids) };
  const { data: kept = listed.current } = useApi<Failure[]>('live/failures', query, { everyMs: POLL_MS });
  listed.current = isHeld ? ids.flatMap((id) => [...failures, ...kept].find((one) => one.id === id) ?? []) : failures;
  const isStale = failures.length !== listed.current.length || failures.some((one) => !listed.current.includes(one));
  return (
    <section aria-label="Recent failures">
      <div class="heading-row live-title">
        <h2>
          Recent failures <small>A correction becomes a lesson, and an example for the next round</small>
        </h2>
        {isStale && (
          <button type="button" onClick={() => setHeld(false)}>
            Refresh the list
          </button>
        )}
      </div>
      {listed.current.length === 0 && <p class="card nothing">No reply whose text is still kept has failed.</p>}
      <div class="failures" onFocusIn={() => setHeld(true)}>
        {listed.current.map((failure) => (
          <FailureCard key={failure.id} failure={failure} place={place} />
        ))}
      </div>
    </section>
  );
}
