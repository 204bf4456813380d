package mootlog.junit;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.springframework.beans.factory.support.DefaultSingletonBeanRegistry;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.env.MapPropertySource;
import org.springframework.test.annotation.DirtiesContext.HierarchyMode;
import org.springframework.test.context.ContextConfigurationAttributes;
import org.springframework.test.context.ContextCustomizer;
import org.springframework.test.context.ContextCustomizerFactory;
import org.springframework.test.context.MergedContextConfiguration;
import org.springframework.test.context.TestContext;
import org.springframework.test.context.TestContextAnnotationUtils;
import org.springframework.test.context.junit.jupiter.SpringExtension;
import org.springframework.test.context.support.AbstractTestExecutionListener;
import org.springframework.test.context.support.DependencyInjectionTestExecutionListener;

/**
 * Gives a Spring test's context a cluster, which lives as long as the context. A fresh cluster thus takes a fresh
 * context. Spring finds this class through {@code spring.factories}.
 */
final class SpringContexts extends AbstractTestExecutionListener implements ContextCustomizerFactory {
    private static final String FIXTURE_BEAN = "mootlogFixture";

    static Fixture fixtureOf(ExtensionContext context) {
        return SpringExtension.getApplicationContext(context).getBean(FIXTURE_BEAN, Fixture.class);
    }

    @Override
    public ContextCustomizer createContextCustomizer(Class<?> test, List<ContextConfigurationAttributes> attributes) {
        Mootlog options = options(test);
        Class<?> outermost = test;
        while (TestContextAnnotationUtils.searchEnclosingClass(outermost)) {
            outermost = outermost.getEnclosingClass();
        }
        return options == null ? null : new Customizer(options, outermost);
    }

    /** Listeners end a test in reverse order, and the others need the context until they are done. */
    @Override
    public int getOrder() {
        return 0;
    }

    @Override
    public void afterTestMethod(TestContext context) {
        Mootlog options = options(context.getTestClass());
        if (options != null && !options.shared()) {
            close(context);
        }
    }

    @Override
    public void afterTestClass(TestContext context) {
        boolean isNested = TestContextAnnotationUtils.searchEnclosingClass(context.getTestClass());
        if (options(context.getTestClass()) != null && !isNested) {
            close(context);
        }
    }

    private static void close(TestContext context) {
        if (context.hasApplicationContext()) {
            Fixture fixture = context.getApplicationContext().getBean(FIXTURE_BEAN, Fixture.class);
            context.markApplicationContextDirty(HierarchyMode.EXHAUSTIVE);
            context.setAttribute(DependencyInjectionTestExecutionListener.REINJECT_DEPENDENCIES_ATTRIBUTE, true);
            fixture.checkEnd();
        }
    }

    private static Mootlog options(Class<?> test) {
        return TestContextAnnotationUtils.findMergedAnnotation(test, Mootlog.class);
    }

    /** Spring reuses a context whose customizers are equal, and {@code owner} keeps it from other test classes. */
    private record Customizer(Mootlog options, Class<?> owner) implements ContextCustomizer {
        @Override
        public void customizeContext(ConfigurableApplicationContext context, MergedContextConfiguration merged) {
            if (context.getParent() != null && context.getParent().containsBean(FIXTURE_BEAN)) {
                return;
            }
            Fixture fixture = new Fixture(options);
            var beans = (DefaultSingletonBeanRegistry) context.getBeanFactory();
            beans.registerSingleton(FIXTURE_BEAN, fixture);
            beans.registerSingleton("mootlogCluster", fixture.cluster);
            // What is registered first is destroyed last, so the application's clients close before the cluster.
            beans.registerDisposableBean(FIXTURE_BEAN, fixture::release);

            Map<String, Object> properties = new HashMap<>();
            properties.put("spring.kafka.bootstrap-servers", fixture.cluster.bootstrap());
            fixture.cluster.clientSettings().forEach((name, value) -> {
                if (!name.equals("bootstrap.servers")) {
                    properties.put("spring.kafka.properties." + name, value);
                }
            });
            // Tests that were written for @EmbeddedKafka refer to this one.
            properties.put("spring.embedded.kafka.brokers", fixture.cluster.bootstrap());
            context.getEnvironment().getPropertySources().addFirst(new MapPropertySource("mootlog", properties));
        }
    }
}
