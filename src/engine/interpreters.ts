// Finds a Python on this machine that is fit for the engine, and says what is wrong with one that is not.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { codeOf, InputError, messageOf, RunError } from '../core/errors.js';

export interface Interpreter {
  path: string;
  version: string;
}

interface Probe extends Interpreter {
  recent: boolean;
  /** Those of the modules asked about that it lacks. */
  missing: string[];
}

export interface SearchOptions {
  env?: NodeJS.ProcessEnv;
  signal?: AbortSignal;
}

const CANDIDATES = ['python3', 'python', 'py -3', 'python3.14', 'python3.13', 'python3.12', 'python3.11'];

// The probe imports none of the modules, so it is quick. It runs on Python 2, so that an old version can be named.
const PROBE = `
import json, platform, sys
sys.path[:] = [folder for folder in sys.path if folder]
recent = sys.version_info >= (3, 11)
if recent: from importlib.util import find_spec
missing = [name for name in sys.argv[1:] if recent and not find_spec(name)]
print(json.dumps(dict(path=sys.executable, version=platform.python_version(), recent=recent, missing=missing)))
`;

async function probe(command: string, args: string[], modules: string[], options: SearchOptions): Promise<Probe> {
  const { env, signal } = options;
  const settings = { env, signal, timeout: 30_000, windowsHide: true };
  const running = promisify(execFile)(command, [...args, '-c', PROBE, ...modules], settings);
  running.child.stdin?.end();
  const { stdout } = await running;
  const answer: Probe = JSON.parse(stdout.trim().split('\n').at(-1) ?? '');
  if (!answer.path || !answer.missing) throw new Error('Not an answer from Python.');
  return answer;
}

/** The first Python on the PATH that can make the engine's virtual environment. */
export async function findBasePython(options: SearchOptions, purpose = 'Running a local model'): Promise<Interpreter> {
  const unfit: Probe[] = [];
  for (const [command = '', ...args] of CANDIDATES.map((line) => line.split(' '))) {
    const found = await probe(command, args, ['venv', 'ensurepip'], options).catch(() => undefined);
    options.signal?.throwIfAborted();
    if (found?.recent && found.missing.length === 0) return { path: found.path, version: found.version };
    if (found) unfit.push(found);
  }
  const nearest = unfit.find(({ recent }) => recent) ?? unfit[0];
  if (nearest?.recent) {
    throw new RunError(
      `Python ${nearest.version} (${nearest.path}) cannot make virtual environments: it has no ` +
        `${nearest.missing.join(' or ')} module. On Debian or Ubuntu, run \`sudo apt install python3-venv\`.`,
    );
  }
  const found = nearest ? `the PATH has only Python ${nearest.version} (${nearest.path})` : 'none is on the PATH';
  throw new RunError(
    `${purpose} needs Python 3.11 or later, and ${found}. ` +
      'Install it from https://www.python.org/downloads/ or with your package manager.',
  );
}

/** Checks the interpreter that `SEASONED_PYTHON` names. It is the user's own, so nothing is installed into it. */
export async function checkNamedPython(
  name: string,
  requirements: string,
  options: SearchOptions,
): Promise<Interpreter> {
  const wrong = (cause: string, fix: string): InputError =>
    new InputError(
      `SEASONED_PYTHON is "${name}", which ${cause}. ${fix}, or unset it to let Seasoned install its own.`,
    );

  const found = await probe(name, [], ['torch', 'transformers', 'peft'], options).catch((error: unknown) => {
    options.signal?.throwIfAborted();
    const code = codeOf(error);
    const cause = code === 'ENOENT' ? 'does not exist' : `did not run as Python${code ? ` (${messageOf(error)})` : ''}`;
    throw wrong(cause, 'Set it to a Python program, such as the `python` in a virtual environment');
  });
  if (!found.recent) throw wrong(`is Python ${found.version}`, 'Set it to Python 3.11 or later');
  if (found.missing.length > 0) {
    throw wrong(`lacks ${found.missing.join(', ')}`, `Run \`"${found.path}" -m pip install -r "${requirements}"\``);
  }
  return { path: found.path, version: found.version };
}
