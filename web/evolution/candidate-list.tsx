import { useState } from 'preact/hooks';
import { range } from '../../src/core/arrays.js';
import { counted, percent } from '../../src/core/text.js';
import type { Candidate, Candidates, Program } from '../../src/server/dashboard/api.js';
import { Badge, Notice, Pending } from '../lib/elements.js';
import { Select } from '../lib/fields.js';
import { useApi } from '../lib/server.js';
import { capitalised } from '../lib/words.js';
import { Changes } from './code.js';

function Fate({ id, source }: Candidate) {
  if (id !== undefined) return <Badge tone="good">kept as {id}</Badge>;
  return source === undefined ? <Badge tone="bad">failed</Badge> : <Badge>not kept</Badge>;
}

function Entry({ candidate, parent }: { candidate: Candidate; parent: Program | undefined }) {
  const { role, source, success, errors } = candidate;
  // A generation has dozens, so each is compared only when it is opened.
  const [isOpen, setOpen] = useState(false);
  return (
    <details onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <Fate {...candidate} /> {capitalised(role)} from {candidate.parent}
        {success !== undefined && ` · ${role === 'policy' ? 'won' : 'the agent won'} ${percent(success)}`}
        {errors.length > 0 && <strong class="bad"> · {counted(errors.length, 'error')}</strong>}
      </summary>
      {errors.map((error, place) => (
        <p key={place} class="notice bad">
          {error}
        </p>
      ))}
      {isOpen && source !== undefined && <Changes before={parent?.source ?? ''} after={source} />}
    </details>
  );
}

/** Those that were kept come first, and then those with errors. */
const rankOf = ({ id, errors }: Candidate): number => (id !== undefined ? 0 : errors.length > 0 ? 1 : 2);

interface CandidateListProps {
  run: string;
  programs: readonly Program[];
  generations: number;
  generation: number;
  onChoose(generation: string): void;
}

export function CandidateList({ run, programs, generations, generation, onChoose }: CandidateListProps) {
  const { data, error } = useApi<Candidates>('evolution/candidates', { run, generation }, { version: generations });
  const candidates = data?.candidates.toSorted((one, other) => rankOf(one) - rankOf(other)) ?? [];
  const kept = candidates.filter(({ id }) => id !== undefined).length;
  return (
    <section class="card padded stack" aria-label="Candidates">
      <div class="heading-row">
        <h2>Candidates {data && <small>{`${candidates.length} proposed, ${kept} kept`}</small>}</h2>
        <Select
          label="Generation"
          value={String(generation)}
          choices={range(generations).map((place) => [`${place + 1}`, `${place + 1}`])}
          onChange={onChoose}
        />
      </div>
      {(error || !data) && <Pending error={error} />}
      {data && data.damaged > 0 && (
        <Notice tone="warning">Left out of candidates.jsonl as damaged: {counted(data.damaged, 'line')}.</Notice>
      )}
      <div class="candidates">
        {candidates.map((candidate, place) => (
          <Entry
            key={`${generation} ${place}`}
            candidate={candidate}
            parent={programs.find(({ id }) => id === candidate.parent)}
          />
        ))}
      </div>
    </section>
  );
}
