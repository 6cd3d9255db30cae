import boto3
import pytest

from harness.tables import Table


@pytest.mark.parametrize("command", ["regenerate", "status", "gc", "history", "verify"])
def test_a_path_above_the_tables_costs_a_few_requests_and_names_a_table(command, cli, bucket, wire):
    Table(f"{bucket}/warehouse/db/a").add("Oslo")
    boto3.client("s3").put_object(Bucket=bucket[5:], Key="warehouse/db/b/part-0.parquet")

    def endless(request, forward):
        """Say of each listing of the warehouse that there is more, as a large lake would."""
        reply = forward()
        if "prefix=warehouse/&" not in f"{request.path}&":
            return reply
        head, _, rest = reply.body.partition(b"<Contents>")
        one = b"<Contents>" + rest.partition(b"</Contents>")[0] + b"</Contents>"
        head = head.replace(
            b"false</IsTruncated>", b"true</IsTruncated><NextContinuationToken>x</NextContinuationToken>"
        )
        assert len(wire.requests) < 20
        return reply._replace(body=head + one * 1000 + b"</ListBucketResult>")

    wire.intercept = endless
    run = cli(command, f"{bucket}/warehouse", "--storage-options", f"endpoint={wire.url}")
    assert (run.status, f"such as {bucket}/warehouse/db/a." in run.err) == (1, True)
    assert len(wire.requests) < 20


def test_on_local_disk_too(cli, tmp_path):
    Table(tmp_path / "warehouse/db/a").add("Oslo")
    assert "/warehouse/db/a. To find all" in cli("regenerate", tmp_path / "warehouse").err
