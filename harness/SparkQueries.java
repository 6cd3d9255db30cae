import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.time.temporal.Temporal;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Map;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import scala.collection.JavaConverters;

/** Runs each line of its input, a JSON text, in Spark SQL. It answers with a line that has the rows or the error. */
public class SparkQueries {
    private static final ObjectMapper JSON = new ObjectMapper();

    public static void main(String[] arguments) throws Exception {
        var answers = System.out;
        System.setOut(System.err);
        var spark = SparkSession.builder().getOrCreate();
        var questions = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = questions.readLine()) != null; ) {
            Map<String, Object> answer;
            try {
                answer = Map.of("rows", plain(spark.sql(JSON.readValue(line, String.class)).collectAsList()));
            } catch (Exception | AssertionError error) {
                Throwable cause = error;
                while (cause.getCause() != null) {
                    cause = cause.getCause();
                }
                answer = Map.of("error", cause.toString());
            }
            answers.write(JSON.writeValueAsBytes(answer));
            answers.println();
            answers.flush();
        }
        System.exit(0);
    }

    /** Gives a value the form that `from_engine` in values.py reads. */
    private static Object plain(Object value) throws Exception {
        if (value instanceof Row row) {
            return plain(row.toSeq());
        }
        if (value instanceof scala.collection.Map<?, ?> pairs) {
            var entries = new HashMap<String, Object>();
            for (var pair : JavaConverters.mapAsJavaMap(pairs).entrySet()) {
                Object key = plain(pair.getKey());
                String text = key instanceof String known ? known : JSON.writeValueAsString(key);
                entries.put(key instanceof byte[] ? text.replace("\"", "") : text, plain(pair.getValue()));
            }
            return entries;
        }
        if (value instanceof scala.collection.Seq<?> items) {
            return plain(JavaConverters.seqAsJavaList(items));
        }
        if (value instanceof Iterable<?> items) {
            var list = new ArrayList<Object>();
            for (Object item : items) {
                list.add(plain(item));
            }
            return list;
        }
        boolean isText = value instanceof Temporal || value instanceof BigDecimal || value instanceof Double;
        return isText || value instanceof Float ? value.toString() : value;
    }
}
