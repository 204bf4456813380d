package mootlog.junit;

import static org.junit.platform.commons.support.AnnotationSupport.findAnnotation;
import static org.junit.platform.commons.support.AnnotationSupport.findRepeatableAnnotations;

import com.grack.nanojson.JsonObject;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.BeforeTestExecutionCallback;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.extension.ExtensionConfigurationException;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ParameterContext;
import org.junit.jupiter.api.extension.ParameterResolver;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.junit.platform.commons.support.HierarchyTraversalMode;
import org.junit.platform.commons.support.ReflectionSupport;
import org.opentest4j.TestAbortedException;

/** What {@link Mootlog} registers. */
final class MootlogExtension
        implements BeforeAllCallback, BeforeEachCallback, BeforeTestExecutionCallback, ParameterResolver,
        AfterEachCallback, AfterAllCallback {
    private static final ExtensionContext.Namespace NAMESPACE = ExtensionContext.Namespace.create(Mootlog.class);
    /** The key of a test's fixture. That of a class's is its annotation. */
    private static final String TEST = "test";

    @Override
    public void beforeAll(ExtensionContext context) {
        Mootlog options = options(context);
        if (options.shared() && !usesSpring(context)) {
            store(context).getOrComputeIfAbsent(options, Fixture::new);
        }
        for (Field field : clusterFields(context.getRequiredTestClass(), true)) {
            set(field, null, sharedCluster(context));
        }
    }

    @Override
    public void beforeEach(ExtensionContext context) {
        Mootlog options = options(context);
        if (isOnMethod(context) && (options.shared() || usesSpring(context))) {
            throw new ExtensionConfigurationException("to share a cluster, or with Spring, put @Mootlog on the class");
        }
        if (context.getExecutionMode() == ExecutionMode.CONCURRENT && (options.shared() || usesSpring(context))) {
            throw new ExtensionConfigurationException("this class's tests share a cluster or a Spring context, so they"
                    + " cannot run side by side: add @Execution(SAME_THREAD)");
        }
        inject(context);
    }

    /** With {@code @DirtiesContext}, Spring may have replaced its context and cluster since {@link #beforeEach}. */
    @Override
    public void beforeTestExecution(ExtensionContext context) {
        inject(context);
    }

    @Override
    public boolean supportsParameter(ParameterContext parameter, ExtensionContext context) {
        boolean isAutowired = Stream.of(parameter.getParameter(), parameter.getDeclaringExecutable())
                .flatMap(element -> Stream.of(element.getAnnotations()))
                .anyMatch(annotation -> annotation.annotationType().getSimpleName().equals("Autowired"));
        return parameter.getParameter().getType() == MootlogCluster.class && !isAutowired;
    }

    @Override
    public MootlogCluster resolveParameter(ParameterContext parameter, ExtensionContext context) {
        return context.getTestMethod().isPresent() ? fixtureOfTest(context).cluster : sharedCluster(context);
    }

    @Override
    public void afterEach(ExtensionContext context) {
        Fixture fixture = store(context).remove(TEST, Fixture.class);
        if (fixture == null) {
            return;
        }
        boolean failed = context.getExecutionException().map(it -> !(it instanceof TestAbortedException)).orElse(false);
        String name = context.getRequiredTestClass().getSimpleName() + "." + context.getRequiredTestMethod().getName();
        JsonObject verdict;
        try {
            verdict = fixture.judge(name, failed);
        } finally {
            fixture.release();
        }
        if (verdict.getBoolean("fails") && !failed) {
            throw new AssertionError(verdict.getString("message"));
        }
        if (!verdict.isNull("message")) {
            System.err.println(name + ": " + verdict.getString("message"));
        }
        fixture.checkEnd();
    }

    @Override
    public void afterAll(ExtensionContext context) {
        Fixture fixture = store(context).remove(options(context), Fixture.class);
        if (fixture != null) {
            fixture.release();
            fixture.checkEnd();
        }
    }

    private static void inject(ExtensionContext context) {
        MootlogCluster cluster = fixtureOfTest(context).cluster;
        for (Object instance : context.getRequiredTestInstances().getAllInstances()) {
            clusterFields(instance.getClass(), false).forEach(field -> set(field, instance, cluster));
        }
    }

    private static List<Field> clusterFields(Class<?> owner, boolean isStatic) {
        int wanted = isStatic ? Modifier.STATIC : 0;
        return ReflectionSupport.findFields(
                owner,
                it -> it.getType() == MootlogCluster.class
                        && (it.getModifiers() & (Modifier.STATIC | Modifier.FINAL)) == wanted,
                HierarchyTraversalMode.TOP_DOWN);
    }

    private static void set(Field field, Object instance, MootlogCluster cluster) {
        try {
            field.setAccessible(true);
            field.set(instance, cluster);
        } catch (IllegalAccessException error) {
            throw new ExtensionConfigurationException("cannot set " + field, error);
        }
    }

    private static MootlogCluster sharedCluster(ExtensionContext context) {
        Mootlog options = options(context);
        if (!options.shared()) {
            throw new ExtensionConfigurationException("each test has its own cluster, so a constructor, a static field"
                    + " or @BeforeAll cannot have one: take it in @BeforeEach, or use @Mootlog(shared = true)");
        }
        return fixtureOfClass(context)
                .orElseGet(() -> store(context).getOrComputeIfAbsent(options, Fixture::new, Fixture.class)).cluster;
    }

    private static Fixture fixtureOfTest(ExtensionContext context) {
        Fixture held = store(context).get(TEST, Fixture.class);
        Optional<Fixture> ofClass = fixtureOfClass(context);
        if (held != null && ofClass.orElse(held) == held) {
            return held;
        }
        Fixture fixture = ofClass.map(Fixture::holdForTest).orElseGet(() -> new Fixture(options(context)));
        store(context).put(TEST, fixture);
        Optional.ofNullable(held).ifPresent(Fixture::release);
        return fixture;
    }

    private static Optional<Fixture> fixtureOfClass(ExtensionContext context) {
        return usesSpring(context)
                ? Optional.of(SpringContexts.fixtureOf(context))
                : Optional.ofNullable(store(context).get(options(context), Fixture.class));
    }

    /** The annotation of the method, its class or an enclosing class, whichever is nearest. */
    private static Mootlog options(ExtensionContext context) {
        return outwards(context).flatMap(it -> findAnnotation(it.getElement(), Mootlog.class).stream())
                .findFirst().orElseThrow();
    }

    private static boolean isOnMethod(ExtensionContext context) {
        return findAnnotation(context.getTestMethod(), Mootlog.class).isPresent();
    }

    /** It goes by name, since Spring need not be on the class path. */
    private static boolean usesSpring(ExtensionContext context) {
        return outwards(context).flatMap(it -> findRepeatableAnnotations(it.getTestClass(), ExtendWith.class).stream())
                .flatMap(annotation -> Stream.of(annotation.value()))
                .anyMatch(it -> it.getName().equals("org.springframework.test.context.junit.jupiter.SpringExtension"));
    }

    private static Stream<ExtensionContext> outwards(ExtensionContext context) {
        return Stream.iterate(context, it -> it != null, it -> it.getParent().orElse(null));
    }

    private static ExtensionContext.Store store(ExtensionContext context) {
        return context.getStore(NAMESPACE);
    }
}
