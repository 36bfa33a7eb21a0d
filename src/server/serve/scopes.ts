import { DEFAULT_SCOPE } from '../../memory/input.js';
import type { Memory } from '../../memory/types.js';
import { ApiError } from './errors.js';

interface Scopes {
  scope?: string;
  alsoRead?: readonly string[];
}

/** With a `scope`, no request reaches past that and `alsoRead`. */
export interface ServedMemory extends Scopes {
  memory: Memory;
}

/** The scopes that a request works in. */
export function scopesFor(asked: Scopes, served: Scopes): Required<Scopes> {
  const { scope = served.scope ?? DEFAULT_SCOPE, alsoRead = served.alsoRead ?? [] } = asked;
  const isReadable = (name: string): boolean => name === served.scope || Boolean(served.alsoRead?.includes(name));
  if (served.scope !== undefined && !(scope === served.scope && alsoRead.every(isReadable))) {
    throw new ApiError(403, `This server keeps to the scope "${served.scope}". Leave out scope and alsoRead.`);
  }
  return { scope, alsoRead };
}
