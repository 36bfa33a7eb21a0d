import { join } from 'node:path';
import { messageOf } from '../core/errors.js';
import { checkNamedPython, findBasePython, type Interpreter, type SearchOptions } from './interpreters.js';
import { pythonFolder } from './paths.js';
import { ensureVenv, type InstallOptions, isReady, venvFor } from './venv.js';

const requirements = join(pythonFolder, 'requirements.txt');

/** An interpreter with the engine's packages: the one `SEASONED_PYTHON` names, or our own, installed on first use. */
export async function findPython(options: InstallOptions = {}): Promise<string> {
  const named = (options.env ?? process.env).SEASONED_PYTHON;
  if (named) return (await checkNamedPython(named, requirements, options)).path;
  return ensureVenv(venvFor('engine', requirements, options.env), options);
}

interface InstallReport {
  /** The Python that `SEASONED_PYTHON` names, or else the one that an install would start from. */
  python: Interpreter | { problem: string };
  source: 'SEASONED_PYTHON' | 'cache';
  /** Whether `findPython` would answer without installing anything. */
  installed: boolean;
  /** The value of `SEASONED_PYTHON`, or the folder where the engine is or would be installed. */
  location: string;
}

/** What `findPython` would find. Installs nothing, and reports problems instead of throwing them. */
export async function inspectInstall(options: SearchOptions = {}): Promise<InstallReport> {
  const asProblem = (error: unknown): { problem: string } => {
    options.signal?.throwIfAborted();
    return { problem: messageOf(error) };
  };
  const named = (options.env ?? process.env).SEASONED_PYTHON;
  if (named) {
    const python = await checkNamedPython(named, requirements, options).catch(asProblem);
    return { python, source: 'SEASONED_PYTHON', installed: 'path' in python, location: named };
  }
  const venv = venvFor('engine', requirements, options.env);
  const python = await findBasePython(options).catch(asProblem);
  return { python, source: 'cache', installed: isReady(venv), location: venv.folder };
}
