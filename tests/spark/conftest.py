import importlib.util
import os
import shutil
import sys

import pytest


@pytest.fixture(scope="package")
def spark(tmp_path_factory, tpugan_home, give_up):
    """Real Spark with two slots, on loopback alone."""
    if not (importlib.util.find_spec("pyspark") and (shutil.which("java") or os.environ.get("JAVA_HOME"))):
        give_up("Spark needs the spark extra and Java")
    from pyspark.sql import SparkSession

    folder = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": str(folder),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        # Far less than the pictures of one test, which therefore cannot pass through the driver.
        "spark.driver.maxResultSize": "1m",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
        gateway = session.sparkContext._gateway
        yield session
        session.stop()
    gateway.shutdown()
    gateway.proc.stdin.close()  # Which ends the JVM.
    gateway.proc.wait(60)
