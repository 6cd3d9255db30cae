import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Hive's own metastore handler on loopback. Its usual launcher can only listen on every address. */
public class LoopbackMetastore {
    public static void main(String[] arguments) throws Exception {
        var conf = new HiveConf(HiveMetaStore.HMSHandler.class);
        var handler = RetryingHMSHandler.getProxy(conf, new HiveMetaStore.HMSHandler("test", conf, false), false);
        var socket = new TServerSocket(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
        var processor = new ThriftHiveMetastore.Processor<>(handler);
        new TThreadPoolServer(new TThreadPoolServer.Args(socket).processor(processor)).serve();
    }
}
