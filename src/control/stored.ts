// The files of a controller and of an agent, which are JSON with a format number.
import { writeFile } from 'node:fs/promises';
import { z } from 'zod';
import { readVersioned } from '../platform/versioned.js';
import type { StoredController } from './agent.js';
import { graphSchema, spacesSchema } from './checks.js';

export const CONTROL_FORMAT = 1;
export const storedController = z.object({ spaces: spacesSchema, graph: graphSchema });

export const writeControlFile = (path: string, content: object): Promise<void> =>
  writeFile(path, `${JSON.stringify({ format: CONTROL_FORMAT, ...content })}\n`);

export const readController = (path: string): Promise<StoredController> =>
  readVersioned(path, storedController, CONTROL_FORMAT);
