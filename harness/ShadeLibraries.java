import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.zip.ZipFile;
import org.apache.xbean.asm9.ClassReader;
import org.apache.xbean.asm9.ClassWriter;
import org.apache.xbean.asm9.commons.ClassRemapper;
import org.apache.xbean.asm9.commons.Remapper;

/** Copies the classes of some jars into a folder, in the package where Iceberg's runtime looks for them. */
public class ShadeLibraries extends Remapper {
    @Override
    public String map(String name) {
        return name.matches("(com/fasterxml|org/apache/hc)/.*") ? "org/apache/iceberg/shaded/" + name : name;
    }

    /** Jackson loads a few of its own classes by a name in a text. */
    @Override
    public Object mapValue(Object value) {
        if (value instanceof String text && text.startsWith("com.fasterxml.")) {
            return "org.apache.iceberg.shaded." + text;
        }
        return super.mapValue(value);
    }

    /** The first argument is the folder, and the others are the jars. */
    public static void main(String[] arguments) throws Exception {
        var shade = new ShadeLibraries();
        for (int number = 1; number < arguments.length; number++) {
            try (var jar = new ZipFile(arguments[number])) {
                for (var entry : Collections.list(jar.entries())) {
                    if (entry.getName().matches("(com|org)/.*\\.class")) {
                        var writer = new ClassWriter(0);
                        new ClassReader(jar.getInputStream(entry)).accept(new ClassRemapper(writer, shade), 0);
                        Path file = Path.of(arguments[0], shade.map(entry.getName()));
                        Files.createDirectories(file.getParent());
                        Files.write(file, writer.toByteArray());
                    }
                }
            }
        }
    }
}
