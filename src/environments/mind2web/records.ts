import { InputError } from '../../core/errors.js';
import { isObject } from '../../core/json.js';
import { type StreamOptions, streamObjects } from '../data/json-stream.js';
import { type Fields, placeOf, quote } from '../data/table.js';
import { readDerived } from './derived.js';
import { readOfficial } from './official.js';
import type { Recording, Settings } from './task.js';

function readRecord(fields: Fields, place: string, view: Settings['view']): Recording {
  if ('action_uid' in fields && !('actions' in fields)) {
    const fix = 'Use the records of osunlp/Mind2Web, which have "actions".';
    throw new InputError(`${place} is a single action, as in Multimodal-Mind2Web, which is not supported. ${fix}`);
  }
  if ('confirmed_task' in fields || 'annotation_id' in fields) return readOfficial(fields, place, view);
  if (!('input' in fields && 'metadata' in fields)) {
    const names = Object.keys(fields).slice(0, 5).map(quote).join(', ') || 'no fields';
    const fix = 'Give records with "confirmed_task" and "actions", or derived ones with "input" and "metadata".';
    throw new InputError(`${place} is not from Mind2Web: it has ${names}. ${fix}`);
  }
  if (view === 'page') {
    throw new InputError(`${place} is a derived record, which has only the start of its page. Leave out view=page.`);
  }
  return readDerived(fields, place);
}

/** A file's records, of either format. There is at least one. */
export async function* readRecordings(
  file: string,
  view: Settings['view'],
  options: StreamOptions,
): AsyncGenerator<Recording & { place: string }> {
  let count = 0;
  for await (const { line, fields } of streamObjects(file, options)) {
    const wrapped = [fields.instances, fields.data].find(Array.isArray);
    for (const record of wrapped ?? [fields]) {
      // The number matters too, since an official file is all on one line.
      const place = `${wrapped ? file : placeOf(file, line)}, record ${++count}`;
      if (!isObject(record)) throw new InputError(`${place} is not an object. Correct or remove it.`);
      yield { ...readRecord(record, place, view), place };
    }
  }
  if (count === 0) throw new InputError(`${file} has no records. Fetch it again.`);
}
