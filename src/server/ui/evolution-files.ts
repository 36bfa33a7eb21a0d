// What a run has evolved, as of its latest checkpoint. Programs are only ever text here.
import { existsSync } from 'node:fs';
import { join, relative } from 'node:path';
import { HTTPException } from 'hono/http-exception';
import { z } from 'zod';
import { codeOf, InputError, messageOf } from '../../core/errors.js';
import { tryJson } from '../../core/json.js';
import { type Candidate, FILES, parseArchive } from '../../methods/covolve/archive.js';
import { namesIn, readWhole } from '../../runs/files.js';
import { LEARNT } from '../../runs/folder.js';
import { MANUAL } from '../../runs/inbox.js';
import { REPLAY } from '../../runs/journal.js';
import { linesOf } from '../../runs/lines.js';
import { MUTATOR } from '../../runs/stand-ins.js';
import type { Author, Candidates, Evolution } from './api.js';
import type { FoundRun } from './run-finder.js';

const candidate: z.ZodType<Candidate> = z.object({
  generation: z.int(),
  role: z.enum(['policy', 'builder']),
  parent: z.string(),
  errors: z.array(z.string()),
  source: z.string().optional(),
  success: z.number().optional(),
  id: z.string().optional(),
});

/** Undefined before the first checkpoint. */
export async function savedFile(run: FoundRun, name: string): Promise<string | undefined> {
  for (const saved of await namesIn(await run.own('checkpoints'))) {
    await run.own(join('checkpoints', saved, 'state.json'));
  }
  const checkpoint = await run.folder.latestCheckpoint();
  return checkpoint && run.own(join(checkpoint.folder, LEARNT, name));
}

export async function* savedLines(run: FoundRun, name: string): AsyncGenerator<string> {
  const file = await savedFile(run, name);
  if (file) for await (const text of linesOf(file)) if (text.trim() !== '') yield text;
}

export function authorOf(model: string): Author {
  if (model === MUTATOR) return { kind: 'mutator', name: model };
  if (model === MANUAL) return { kind: 'manual', name: model };
  if (model.startsWith(REPLAY)) return { kind: 'replay', name: model.slice(REPLAY.length) };
  return { kind: 'model', name: model };
}

export async function evolutionOf(run: FoundRun): Promise<Evolution> {
  await run.own('run.json');
  const author = authorOf((await run.folder.readRecord()).model.name);
  const file = await savedFile(run, FILES.archive);
  if (!file) return { author };
  const shown = relative(run.folder.path, file);
  if (!existsSync(file)) throw new HTTPException(404, { message: `${shown} is missing.` });
  const text = await readWhole(file).catch((error) => {
    // The system's message would show the whole path.
    throw new InputError(`Cannot read ${shown}: ${codeOf(error) ?? messageOf(error)}`);
  });
  return { author, archive: parseArchive(text, shown) };
}

export async function candidatesOf(run: FoundRun, generation: number): Promise<Candidates> {
  const found: Candidates = { candidates: [], damaged: 0 };
  for await (const text of savedLines(run, FILES.candidates)) {
    const { data } = candidate.safeParse(tryJson(text));
    if (!data) found.damaged++;
    else if (data.generation === generation) found.candidates.push(data);
  }
  return found;
}
