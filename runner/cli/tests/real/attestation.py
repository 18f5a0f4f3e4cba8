"""Reads an exported attestation and data set with other people's libraries."""

import json
import sys
from pathlib import Path

import duckdb
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from google.protobuf import json_format
from in_toto_attestation.predicates.test_result.v0.test_result_pb2 import TestResult
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.statement import Statement
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey


def is_signed(envelope, key):
    try:
        return bool(envelope.verify([key], 1))
    except VerificationError:
        return False


out = Path(sys.argv[1])
key = SSlibKey.from_crypto(load_pem_public_key(Path("public.pem").read_bytes()))
envelope = Envelope.from_dict(json.loads((out / "in-toto.dsse.json").read_text()))
parsed = json_format.Parse(envelope.payload, statement_pb2.Statement())
Statement.copy_from_pb(parsed).validate()
result = json_format.Parse((out / "in-toto.predicate.json").read_text(), TestResult())
signed = is_signed(envelope, key)
envelope.payload = envelope.payload.replace(b"WARNED", b"PASSED")
rows = duckdb.sql(
    "select labels ->> 'night', r.commit, count(*) from 'all/trials.parquet' "
    "join 'all/runs.parquet' r using (run_id) group by all order by all"
).fetchall()
found = {
    "key": key.keyid,
    "signed": [signed, is_signed(envelope, key)],
    "commit": parsed.subject[0].digest["gitCommit"],
    "result": [result.result, len(result.passed_tests), len(result.failed_tests)],
    "rows": rows,
}
print(json.dumps(found))
